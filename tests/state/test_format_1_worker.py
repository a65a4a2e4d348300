"""What a worker of format 1 left on disk and in Kafka must serve every later release.

Never write the stored file again. It holds a worker's database after the first 300 of `records()` under
CONFIG, the note that went with its commit, and its messages in the topic of lessons.
"""

import lzma
from pathlib import Path

import msgspec
import pytest

from streamcost.config import parse_config
from streamcost.events.records import Record
from streamcost.group.handover import Handover
from streamcost.state.store import FILE_NAME
from tests.support.peer import Peer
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
    with Peer(CONFIG, tmp_path) as worker:
        worker.read(stored["lessons"])
        assert worker.lessons == 250
        assert worker.core.log.repeats == (250 if disk_kept else 0)

        reread = worker.take_over(Handover.from_note(stored["note"], STARTS), records(), starts=STARTS)
        assert (reread == 0) == disk_kept
        assert worker.status.events_waiting == 124
        assert [period[:2] for period in worker.periods(0).values()] == [[300, 59]]

        worker.process(records()[300:])
        worker.read(worker.messages())
        assert worker.lessons == 300
