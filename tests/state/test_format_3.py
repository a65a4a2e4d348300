"""What format 3 left on disk and in Kafka must serve every later release. Never write the stored file again.

It was saved under River 0.27, for each of the CASES. `daemon` is a database after the records `before`, with
UNDO half way. Some lessons were newer than the trainer's last copy. In the shop some were not yet in force,
by a longer lag than so short a stream has. `worker` is a worker after the same records: the note that went
with its commit, its messages in the topic of lessons, and for the shop its files. Both have the `figures`
that they showed then. `desk` is a desk's folder with four cases and two verdicts, of which one was taken
back.
"""

import json
import lzma
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest

from streamcost.config import parse_config
from streamcost.control.requests import Explain
from streamcost.engine.undo.amendments import Undo
from streamcost.group.handover import Handover
from tests.support.changes import ask
from tests.support.daemon import as_toml
from tests.support.desk import LocalDesk
from tests.support.documents import label_of, settings_of, tickets
from tests.support.history import HOUR, START, raw_payments
from tests.support.peer import Peer
from tests.support.reports import records, reported, within
from tests.support.stored import partition, put
from tests.support.streams import Driver, unlabelled

STARTS = {"events": 0}
UNDO = Undo(since=START + 2 * HOUR, until=START + 3 * HOUR)
FOR_GOOD = {"listen": "127.0.0.1:0", "keep_verdicts": "36500d"}
SHOP = {
    "event": {"blocked": 'vendor == "decline"'},
    "costs": {"false_negative": "amount"},
    "history": {"keys": ["card", "terminal"], "values": ["amount"], "places": [["lat", "lon"]]},
    "labels": {"wait": "4h", "silence": "negative"},
    "ledger": {"by": ["vendor"]},
    "actions": {
        "review": {"if_positive": 5, "if_negative": 5, "max_flags": 200, "per": "1d"},
        "decline": {"if_positive": 0, "if_negative": "0.1 * amount + 2", "blocks": True, "let_through": 0.5},
    },
    "rules": [{"name": "busy", "when": 'count(card, "1h") >= 3', "action": "review"}],
}


class Case(NamedTuple):
    config: str
    before: list
    after: list

    @property
    def probes(self):
        return [unlabelled(record) for record in self.after if "time" in record and len(record) > 3][:5]


def shop():
    events = [
        event | {"vendor": "accept" if number % 50 else "decline", "lat": number % 7, "lon": number % 5}
        for number, event in enumerate(raw_payments(1_500))
    ]
    stream = records(reported(events, within(HOUR)))
    verdict = {"@source": "desk", "id": "t1090"}
    taken_back = [verdict | {"label": 1}, verdict | {"@withdrawn": True}]
    return Case(as_toml(SHOP), [*stream[:1_200], *taken_back], stream[1_200:])


def documents(kind):
    """The last ten tickets before the stop get their labels after it."""
    events = tickets(400, kind=kind)
    config = as_toml(settings_of(kind, history={"keys": ["customer"]}, ledger={"by": ["customer"]}))
    waiting = events[290:300]
    return Case(config, [*events[:290], *map(unlabelled, waiting)], [*map(label_of, waiting), *events[300:]])


CASES = {"shop": shop(), "classes": documents("classes"), "tags": documents("tags")}


def figures_of(status):
    counts = ("events", "flags", "events_waiting", "entities", "kept_lessons")
    figures = {name: getattr(status, name) for name in counts}
    return figures | {"spent": status.ours.spent, "saved": status.ours.saved, "lessons": sum(status.lessons)}


def probabilities_of(predictions):
    return [part.probability for each in predictions for part in (each.tags or {"": each}).values()]


def decisions_in(prediction):
    names, parts = ("action", "flag", "probability", "reasons"), prediction.get("tags", {}).values()
    return [[part.get(name) for name in names] for part in (prediction, *parts)]


@pytest.fixture(scope="module")
def stored():
    return msgspec.msgpack.decode(lzma.decompress(Path(__file__).with_name("format-3.xz").read_bytes()))


@pytest.fixture(params=CASES)
def kind(request):
    return request.param


@pytest.fixture
def driver(stored, kind, tmp_path):
    put(stored[kind]["daemon"]["files"], tmp_path)
    with Driver(CASES[kind].config, tmp_path) as driver:
        yield driver


def test_it_holds_what_was_saved(stored, kind, driver):
    then = stored[kind]["daemon"]
    assert figures_of(driver.status) == pytest.approx(then["figures"])
    # The latest lessons are learned again, and a later release may learn them a little differently.
    assert probabilities_of(driver.score(CASES[kind].probes)) == pytest.approx(
        then["probabilities"], abs=0.02
    )
    [record] = driver.stored.amendments
    assert (record.number, record.undo.since) == (1, UNDO.since)


def test_the_stream_goes_on_from_it(stored, kind, driver):
    then, case = stored[kind]["daemon"]["figures"], CASES[kind]
    predictions = driver.send(case.after)
    driver.restart()
    status = driver.status
    assert status.events == then["events"] + len(predictions) == (1_500 if kind == "shop" else 400)
    assert status.labels_waiting == 0
    assert status.ours.spent > then["spent"]
    assert sum(status.lessons) > then["lessons"]


def test_its_decisions_can_be_explained(stored, kind, driver):
    for published in map(json.loads, stored[kind]["daemon"]["predictions"]):
        explained = ask(driver, Explain(published["id"])).explanation
        assert decisions_in(explained) == decisions_in(published)


def test_what_it_had_learned_and_booked_can_be_undone(stored, kind, driver):
    removal = ask(driver, Undo(since=START)).removal
    assert [removal.labels, removal.bookings] == stored[kind]["daemon"]["undoable"]
    assert sum(driver.status.lessons) < stored[kind]["daemon"]["figures"]["lessons"]


def test_its_daily_totals_add_up(stored, kind, tmp_path, command):
    put(stored[kind]["daemon"]["files"], tmp_path)
    (config := tmp_path / "stream.toml").write_text(CASES[kind].config)
    command("report", config, "--state", tmp_path, "--summary", out := tmp_path / "report.json")
    total, then = json.loads(out.read_text())["total"], stored[kind]["daemon"]["figures"]
    assert (total["events"], total["spent"]) == pytest.approx((then["events"], then["spent"]))


@pytest.mark.parametrize(("kind", "disk_kept"), [("shop", True), *((kind, False) for kind in CASES)])
def test_a_worker_goes_on_from_it(stored, kind, disk_kept, tmp_path):
    stored, case = stored[kind]["worker"], CASES[kind]
    put(stored["files"] if disk_kept else {}, tmp_path)
    with Peer(parse_config(case.config), tmp_path) as worker:
        worker.read(stored["lessons"][worker.core.log.offset :])
        handover = Handover.from_note(stored["note"], STARTS)
        assert (worker.take_over(handover, partition(case.before), starts=STARTS) == 0) == disk_kept

        figures, then = figures_of(worker.status), stored["figures"]
        if disk_kept:
            assert figures == pytest.approx(then)
            probabilities = probabilities_of(worker.score(partition(case.probes)))
            assert probabilities == pytest.approx(stored["probabilities"], rel=1e-4)
        for name in ("events_waiting", "entities", "lessons"):
            assert figures[name] == then[name]
        worker.process(partition(case.after, len(case.before)))
        assert worker.status.labels_waiting == 0


def test_the_desk_has_its_cases_and_verdicts(stored, tmp_path):
    put(stored["desk"], tmp_path)
    with closing(LocalDesk(tmp_path, desk=FOR_GOOD)) as desk:
        desk.follow()
        assert desk.queue() == ["d4", "d3", "d2"]
        assert "called the holder" in json.dumps(desk.get("/cases/d1"))
        assert desk.verdict("d2", 0) == 200
        assert (desk.queue(), len(desk.written())) == (["d4", "d3"], 4)
