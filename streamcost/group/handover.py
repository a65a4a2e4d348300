"""The handover: a note that travels with a partition's committed offset, and tells how to rebuild it."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping

import msgspec
from msgspec.structs import replace

from streamcost.engine.decide.budget import Periods
from streamcost.errors import ConfigError
from streamcost.group.recovery import OffsetRun

MAX_NOTE_BYTES = 4_096
"""The default of the broker's offset.metadata.max.bytes."""


class Handover(msgspec.Struct, tag="1", tag_field="streamcost", omit_defaults=True):
    """What a partition's next owner needs to rebuild it, stored in the metadata of a commit.

    Offsets are by source, the events' first. As JSON, it is part of the state format.
    """

    positions: dict[str, int]
    restart: dict[str, int]
    """The offsets from which rereading meets every event and label that still waits, and some others."""
    partitions: int | None = None
    """How many partitions the topic had. See `is_from_worker`."""
    next_to_end: tuple[int, float | None] | None = None
    """The offset of the event whose wait ends next, and when that wait began."""
    unheld: OffsetRun = (0, None)
    """The latest run of events whose own labels were booked at once. See `RecoverableJoin.unheld`."""
    strays: int = 0
    """How many labels wait for their event."""
    periods: Periods = {}
    """What has been spent of the partition's share of each max_flags."""
    recall_threshold: float = 0.0
    """The recall target's threshold, for a worker that has not seen enough positives to have its own."""
    tag_thresholds: dict[int, float] = {}
    """The same for each tag that has a recall target, by its key."""
    log_offset: int | None = None
    """Labels that were forwarded before this offset of the log have been applied. None from a release that
    did not forward labels."""
    cohorts_from: int | None = None
    """The offset of the first event that was drawn into a cohort."""
    taught_before: list[float] = []
    """For each cohort, the time before which its silent events have been taught. See `Cohorts`."""
    queued_from: dict[str, int] = {}
    """If reports wait in a queue: those from these offsets on may not have been learned."""
    horizons: dict[str, float] = {}
    """Those of the sources that are behind, and so hold waits."""
    answers_from: int | None = None
    """From this offset on, the log has the answer of every event that was not simply let pass."""
    amended: int = 0
    """The number of the last amendment that its owner had applied."""
    amendment_numbers: list[int] = []
    """The numbers of its owner's latest amendments, by which a worker tells that it has missed one."""
    scored_until: int = 0
    """Events before this offset have their predictions, even those past `positions`."""
    stream: str = ""
    """The topic of predictions, by which a second stream under the same group's name is told apart."""

    @property
    def is_from_worker(self) -> bool:
        """False for a handover made up for an offset that a single daemon or a person committed."""
        return self.partitions is not None

    def can_follow(self, positions: Mapping[str, int]) -> bool:
        """Whether catching up from these positions is less work than starting afresh."""
        return all(positions.get(source, -1) >= offset for source, offset in self.restart.items())

    def has_ended(self, offset: int, began: float) -> bool:
        """Whether a rebuilt event's wait was over. In doubt, it waits on."""
        if self.next_to_end is None or offset >= self.next_to_end[0]:
            return False
        return math.isnan(began) or self.next_to_end[1] is None or began <= self.next_to_end[1]

    def to_note(self) -> str:
        """Encode as a commit's metadata. Sources are named by checksums where their names would not fit."""
        short = self._renamed(_short_name)
        # Without a tag's threshold, the next owner only takes a little longer to find its own.
        for form in (self, short, replace(short, tag_thresholds={})):
            if len(note := msgspec.json.encode(form)) <= MAX_NOTE_BYTES:
                return note.decode()
        raise ConfigError(
            f"labels.sources: a commit has room for {MAX_NOTE_BYTES:,} bytes, too few for the offsets of "
            f"{len(self.positions) - 1} topics of labels; a group can have about 50"
            + (", and fewer beside many budgets with max_flags" if self.periods else "")
        )

    @classmethod
    def from_note(cls, note: str, sources: Iterable[str]) -> "Handover | None":
        """Decode a commit's metadata; None if no worker wrote it."""
        try:
            handover = msgspec.json.decode(note, type=cls)
        except msgspec.DecodeError:
            return None
        names = {_short_name(source): source for source in sources}
        return handover._renamed(lambda name: names.get(name, name))

    def _renamed(self, rename: Callable[[str], str]) -> "Handover":
        positions, restart, queued_from = (
            {rename(source): offset for source, offset in offsets.items()}
            for offsets in (self.positions, self.restart, self.queued_from)
        )
        return replace(self, positions=positions, restart=restart, queued_from=queued_from)


def _short_name(source: str) -> str:
    return f"#{zlib.crc32(source.encode()):08x}"
