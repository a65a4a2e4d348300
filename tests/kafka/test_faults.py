"""What goes wrong around a running daemon."""

import resource
import subprocess
import sys
import time

import pytest

from tests.support.daemon import RunningDaemon, streamcost, write_config
from tests.support.kills import cut, run_with_kills, stored_status
from tests.support.payments import (
    COSTS,
    differences,
    label_of,
    payments,
    replayed,
    unlabelled,
    with_late_labels,
    write_lines,
)
from tests.support.waiting import eventually

# So often that many kills fall into a checkpoint.
ALWAYS_SAVING = {"checkpoint_every": "10ms"}


@pytest.mark.timeout(600)
def test_twenty_kills_change_no_prediction(broker, tmp_path):
    kafka = broker.kafka_section()
    config = write_config(tmp_path, kafka=kafka, costs=COSTS, state=ALWAYS_SAVING)
    records = list(with_late_labels(payments(8_000), delay=150))
    run_with_kills(broker, config, [{kafka["events"]: part} for part in cut(records, 20)], seed=1)

    expected = replayed(config, write_lines(tmp_path / "all.jsonl", records))
    assert differences(broker.read(kafka["predictions"]), expected) == []
    status = stored_status(config)
    assert (status.events, status.tally["labels"], status.tally["duplicate_labels"]) == (8_000, 8_000, 0)


def test_with_several_partitions_kills_leave_the_ledger_exact(broker, tmp_path):
    kafka, topic = broker.kafka_section(partitions=4, client="confluent"), broker.topic("labels", 3)
    labels = {"silence": "drop", "sources": [{"topic": topic}]}
    config = write_config(tmp_path, kafka=kafka, costs=COSTS, labels=labels, state=ALWAYS_SAVING)
    events = list(payments(4_000))
    batches = [
        {kafka["events"]: map(unlabelled, part), topic: map(label_of, earlier)}
        for part, earlier in zip([*cut(events, 4), []], [[], *cut(events, 4)], strict=True)
    ]
    run_with_kills(broker, config, batches, seed=2)

    assert {prediction["id"] for prediction in broker.read(kafka["predictions"])} == {e["id"] for e in events}
    ours, frauds = stored_status(config).ours, sum(event["label"] for event in events)
    assert ours.true_positives + ours.false_negatives == frauds
    assert ours.true_negatives + ours.false_positives == len(events) - frauds


def test_one_record_at_offset_0_is_neither_skipped_nor_read_again(broker, tmp_path):
    kafka = broker.kafka_section()
    config = write_config(tmp_path, kafka=kafka, costs=COSTS)
    for count, event in enumerate(payments(2), 1):
        broker.write(kafka["events"], [event])
        with RunningDaemon(config) as daemon:
            daemon.until(lambda: broker.settled(kafka["group"], kafka["events"]))
        assert stored_status(config).records == count
    assert [prediction["id"] for prediction in broker.read(kafka["predictions"])] == ["p0", "p1"]


def test_a_gap_stops_it_with_the_way_to_accept_it(broker, tmp_path):
    kafka = broker.kafka_section()
    config = write_config(tmp_path, kafka=kafka, costs=COSTS)
    with RunningDaemon(config) as daemon:
        daemon.until(daemon.is_ready)
    for event in payments(3):
        broker.write(kafka["events"], [event])
    broker.trim(kafka["events"], 0, 2)

    with RunningDaemon(config) as daemon:
        status, log = daemon.failure()
    place = f"{kafka['events']}[0]@0"
    assert status == 1
    assert "offsets 0 to 1 of" in log
    assert f"STREAMCOST_ACCEPT_GAPS='{place}'" in log
    with RunningDaemon(config, {"STREAMCOST_ACCEPT_GAPS": place}) as daemon:
        daemon.until(lambda: broker.settled(kafka["group"], kafka["events"]))
    assert [prediction["id"] for prediction in broker.read(kafka["predictions"])] == ["p2"]


def test_while_the_broker_is_away_it_is_alive_but_not_ready_and_then_goes_on(faulty, tmp_path):
    kafka = faulty.kafka_section()
    config = write_config(tmp_path, kafka=kafka, costs=COSTS)
    events = list(payments(3_000))
    with faulty.away():
        daemon = RunningDaemon(config)
        at_start = daemon.request("/healthz")[0], daemon.request("/readyz")[0]
    with daemon:
        assert at_start == (200, 503)
        daemon.until(daemon.is_ready)
        faulty.write(kafka["events"], events)
        daemon.until(lambda: daemon.metric("events_total"), every=0.01)
        with faulty.away():
            daemon.until(lambda: not daemon.is_ready() and "cannot reach Kafka" in daemon.log())
            assert daemon.request("/healthz")[0] == 200
        daemon.until(lambda: daemon.is_ready() and faulty.settled(kafka["group"], kafka["events"]))
        daemon.stop()
    expected = replayed(config, write_lines(tmp_path / "all.jsonl", events))
    assert differences(faulty.read(kafka["predictions"]), expected) == []


# In a process of its own, since what it guards against is an assertion inside librdkafka.
COMMIT_WITHOUT_END = """
import sys, threading
from contextlib import suppress
from pathlib import Path
from streamcost.config import load_config
from streamcost.kafka.clients import base, client_for
config = load_config(Path(sys.argv[1]))
client = client_for(config)
base.REQUEST_TIMEOUT = 0.02
def commit(admin):
    while True:
        with suppress(base.RetriableError):
            admin.commit({base.TopicPartition(config.kafka.events, 0): 1})
for _ in range(3):
    threading.Thread(target=commit, args=[client.admin()], daemon=True).start()
commit(client.admin())
"""


def test_commits_that_meet_outages_do_not_abort_the_process(faulty, tmp_path):
    kafka = faulty.kafka_section(client="confluent")
    kafka["options"] |= {"reconnect_backoff_ms": 5, "reconnect_backoff_max_ms": 10}
    command = [sys.executable, "-c", COMMIT_WITHOUT_END, write_config(tmp_path, kafka=kafka)]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: faulty.committed(kafka["group"], kafka["events"]) == [1])
            for _ in range(30):
                with faulty.away():
                    time.sleep(0.05)
                time.sleep(0.05)
            assert process.poll() is None
        finally:
            process.kill()


def test_a_second_daemon_on_the_same_state_is_refused(broker, tmp_path):
    config = write_config(tmp_path, kafka=broker.kafka_section())
    with RunningDaemon(config) as daemon:
        daemon.until(daemon.is_ready)
        second = streamcost("run", config, timeout=60)
        assert second.returncode == 1
        assert "another streamcost is using the state" in second.stderr
        assert daemon.is_ready()


def test_a_full_disk_is_a_clear_stop_and_the_last_checkpoint_stands(broker, tmp_path):
    kafka = broker.kafka_section()
    config = write_config(tmp_path, kafka=kafka, costs=COSTS)
    events = list(payments(8_000))
    broker.write(kafka["events"], events[:20])

    with RunningDaemon(config) as daemon:
        daemon.until(lambda: broker.settled(kafka["group"], kafka["events"]))
        largest = max(file.stat().st_size for file in (tmp_path / "state").iterdir())
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (largest, largest))
        broker.write(kafka["events"], events[20:])
        status, log = daemon.failure()
    assert status == 1
    assert "is the disk full?" in log
    assert 20 <= stored_status(config).records < 8_000

    run_with_kills(broker, config, [{kafka["events"]: []}], seed=0)
    expected = replayed(config, write_lines(tmp_path / "all.jsonl", events))
    assert differences(broker.read(kafka["predictions"]), expected) == []
