"""What a worker of format 1 left on disk and in Kafka must serve every later release.

Never write the stored file again. It holds a worker's database after the first 300 of `records()` under
CONFIG, the note that went with its commit, and its messages in the topic of lessons.
"""

import lzma
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from streamcost.config import parse_config
from streamcost.engine.group import GroupEngine
from streamcost.engine.lane import Handover
from streamcost.events.records import Record
from streamcost.state.store import FILE_NAME, Store
from tests.support.streams import PAYMENT_COSTS, payments, unlabelled

CONFIG = parse_config(PAYMENT_COSTS + '[labels]\nwait = "2h"\n[decision]\nmax_flags = 500\nper = "1d"')
STARTS = {"events": 0}


def records():
    """The last 50 events come without their labels, which follow."""
    events = payments(300)
    labels = [{"id": event["id"], "label": event["label"]} for event in events[250:]]
    values = [*events[:250], *map(unlabelled, events[250:]), *labels]
    return [Record("events", offset, value) for offset, value in enumerate(values)]


@pytest.fixture
def stored():
    return msgspec.msgpack.decode(
        lzma.decompress(Path(__file__).with_name("format-1-worker.xz").read_bytes())
    )


@pytest.mark.parametrize("disk_kept", [True, False])
def test_a_worker_goes_on_from_it(stored, disk_kept, tmp_path):
    if disk_kept:
        (tmp_path / FILE_NAME).write_bytes(stored["database"])
    with Store.open(tmp_path) as store, ThreadPoolExecutor(1) as executor:
        saved = store.load()
        engine = GroupEngine(CONFIG, store, executor, saved and saved.engine)
        engine.read_lessons([Record("lessons", 0, message) for message in stored["lessons"]])
        assert engine.model.version + engine.log.pending == 250
        assert engine.log.repeats == (250 if disk_kept else 0)

        handover = msgspec.json.decode(stored["note"], type=Handover)
        stands = engine.open_lane(0, handover, STARTS)["events"]
        assert (stands == 300) == disk_kept
        engine.reread(0, handover, records()[stands:300])
        engine.lanes[0].take_over(handover)
        assert engine.status().events_waiting == 124
        assert [period[:2] for period in engine.lanes[0].budget.periods.values()] == [[300, 59]]

        engine.process_lane(0, records()[300:])
        engine.read_lessons([Record("lessons", 0, message) for message in engine.take_messages()])
        assert engine.model.version + engine.log.pending == 300
