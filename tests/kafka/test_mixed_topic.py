"""A worker of a group on one topic that holds events, their labels and tombstones."""

from tests.support.daemon import RunningDaemon, write_config
from tests.support.payments import COSTS, payments, unlabelled


def test_a_worker_tells_events_from_labels_and_skips_the_rest(broker, tmp_path):
    kafka = broker.kafka_section(2, lessons=broker.topic("lessons"))
    source = {"topic": kafka["events"], "where": 'op == "u"', "value": 1}
    sections = {"event": {"where": 'op == "c"'}, "labels": {"silence": "drop", "sources": [source]}}
    events = list(map(unlabelled, payments(30)))
    changes = [
        event | {"op": op} for op, count in (("c", 30), ("u", 9), ("d", 4)) for event in events[:count]
    ]
    broker.write(kafka["events"], [*changes, None])

    with RunningDaemon(write_config(tmp_path, kafka=kafka, costs=COSTS, **sections)) as daemon:
        daemon.until(lambda: broker.settled(kafka["group"], kafka["events"]))
        names = ("events_total", "labels_total", "skipped_total", "labels_waiting")
        assert [daemon.metric(name) for name in names] == [30, 9, 5, 0]
    assert broker.read(kafka["dead_letters"]) == []
