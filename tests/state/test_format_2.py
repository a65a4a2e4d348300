"""What format 2 left on disk and in Kafka must serve every later release. Never write the stored file again.

It was saved under River 0.27 and CONFIG. `daemon` is a database after all of `before()` and then UNDO.
`worker` holds a worker's files after all of `partition()`, the note that went with its commit, and its
messages in the topic of lessons.
"""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from streamcost.config import parse_config
from streamcost.engine.undo.amendments import Undo
from streamcost.group.handover import Handover
from tests.support.changes import ask
from tests.support.history import CONFIG as WITH_HISTORY
from tests.support.history import HOUR, START, next_past, payment, raw_payments
from tests.support.peer import Peer
from tests.support.reports import records, reported, within
from tests.support.stored import partition, put
from tests.support.streams import Driver

CONFIG = f"""{WITH_HISTORY.replace("false_positive = 5", "").replace("true_positive = 5", "")}
[labels]
wait = "4h"
silence = "negative"
[actions.review]
if_positive = 5
if_negative = 5
max_flags = 200
per = "1d"
[actions.decline]
if_positive = 0
if_negative = "0.1 * amount + 2"
blocks = true
let_through = 0.5
[[rules]]
name = "huge"
when = "amount > 900"
action = "review"
"""
EVENTS = raw_payments(900)
ARRIVALS = reported(EVENTS, within(HOUR))
STOP = START + 10 * HOUR
UNDO = Undo(since=START + 2 * HOUR, until=START + 3 * HOUR)
PROBES = [payment("p1", 10, "C7", "T1-0", 80), payment("p2", 10, "C7", "T1-5", 20)]
STARTS = {"events": 0}


def before():
    """It ends with a report that came early."""
    return [*records(a for a in ARRIVALS if a.time < STOP), {"id": "t600", "label": 1, "time": STOP}]


def after():
    return records(arrival for arrival in ARRIVALS if arrival.time >= STOP)


@pytest.fixture
def stored():
    return msgspec.msgpack.decode(lzma.decompress(Path(__file__).with_name("format-2.xz").read_bytes()))


@pytest.fixture
def driver(stored, tmp_path):
    put(stored["daemon"], tmp_path)
    with Driver(CONFIG, tmp_path) as driver:
        yield driver


def test_it_holds_what_was_saved(driver):
    status = driver.status
    assert (status.events, status.events_waiting, status.labels_waiting, status.entities) == (
        600,
        242,
        1,
        731,
    )
    assert (status.actions, status.rules, status.lessons) == (
        {"pass": 443, "review": 90, "decline": 67},
        {"huge": 5},
        [481, 42],
    )
    assert (status.ours.spent, status.ours.never) == pytest.approx((2928.5265, 10682.7126))
    chances = [prediction.probability for prediction in driver.score(PROBES)]
    assert chances == pytest.approx([0.945336, 0.0875027], rel=1e-4)
    past = next_past(driver, PROBES[0])
    assert (past["card", "events", 24], past["terminal", "positives", 24]) == pytest.approx(
        (3.310426, 8.522164)
    )
    [grounds] = driver.store.waiting.get(["t598"]).grounds()
    assert [cause.field for cause in grounds.reasons] == ["amount", "card", "terminal"]


def test_the_stream_goes_on_from_it(driver):
    flags = {prediction.id: prediction.flag for prediction in driver.send(after())}
    hacked = [flags[event["id"]] for event in EVENTS[600:800] if event["terminal"] == "T1-0"]
    assert sum(hacked) > len(hacked) / 3
    assert driver.status.tally["early_labels"] == 1
    driver.restart()
    assert driver.status.events == 900


def test_what_it_had_learned_and_booked_can_be_undone(driver):
    removal = ask(driver, Undo(since=START)).removal
    assert (removal.labels, removal.lessons, removal.bookings, removal.reports) == (43, 42, 27, 42)
    assert driver.status.lessons[1] == 0
    assert next_past(driver, PROBES[0])["terminal", "positives", 24] == 0


@pytest.mark.parametrize("disk_kept", [True, False])
def test_a_worker_goes_on_from_it(stored, disk_kept, tmp_path):
    stored, read = stored["worker"], partition(before())
    put(stored["files"] if disk_kept else {}, tmp_path)
    with Peer(parse_config(CONFIG), tmp_path) as worker:
        worker.read(stored["lessons"][worker.core.log.offset :])
        assert (worker.lessons, worker.status.entities) == (550, 731)
        # On the disk, the oldest flags had expired.
        assert len(worker.engine.answers.between("events", 0, len(read))) == (169 if disk_kept else 189)

        reread = worker.take_over(Handover.from_note(stored["note"], STARTS), read, starts=STARTS)
        assert (reread == 0) == disk_kept
        assert (worker.status.events_waiting, worker.status.labels_waiting) == (242, 1)

        outputs = worker.process(partition(after(), len(read)))
        assert len(outputs.predictions) == 300
        assert worker.status.tally["early_labels"] == 1


def test_its_undo_is_on_the_list_of_amendments(driver):
    driver.send(after()[:1])
    driver.restart()
    [record] = driver.stored.amendments
    assert (driver.store.format, record.number, record.undo.since) == (3, 1, UNDO.since)


def test_an_id_that_it_kept_as_a_float_still_gets_its_label(stored, tmp_path):
    put(stored["daemon"], tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database, database:
        database.execute("UPDATE events SET key = '599.0' WHERE key = 't599'")
    with Driver(CONFIG, tmp_path) as driver:
        assert driver.stored.store.waiting.known(["599", "599.0"]) == {"599"}


def test_a_report_says_from_when_it_has_daily_totals(stored, tmp_path, command):
    put(stored["daemon"], tmp_path)
    (config := tmp_path / "stream.toml").write_text(CONFIG)
    assert "Daily totals begin with the next event" in command("report", config, "--state", tmp_path)
    with Driver(CONFIG, tmp_path) as driver:
        driver.send(after())
        driver.save()
    printed = command("report", config, "--state", tmp_path, "--summary", out := tmp_path / "report.json")
    assert "Daily totals begin in the course of 2026-01-01" in printed
    found = msgspec.json.decode(out.read_bytes())
    assert found["total"]["events"] == len(driver.predictions)
    assert found["without_detail"]["costed"] > 500
