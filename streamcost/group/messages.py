"""The messages in the topic of lessons, which is the group's shared log. Part of the state format."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamcost.control.requests import Reply, Request
from streamcost.engine.decide.answers import Answer
from streamcost.engine.undo.amendments import Amendment
from streamcost.errors import StateError
from streamcost.events.features import Features, Indices
from streamcost.events.records import Record
from streamcost.group.sighting_log import SharedSightings
from streamcost.history.sightings import Sightings
from streamcost.model.lessons import FORMAT, LESSON, Lessons
from streamcost.state.forwarded import Claim, Offer
from streamcost.state.packing import pack, unpack

MAX_MESSAGE_BYTES = 900_000
"""The largest message, below the 1 MiB that a broker takes by default."""
MAX_ITEM_BYTES = MAX_MESSAGE_BYTES - 1_000
"""The largest item that a message has room for."""


class CopyPart(msgspec.Struct, array_like=True):
    """A piece of a partition's waiting events and labels; see copies.py."""

    copy: str
    number: int
    content: bytes
    is_continued: bool
    """Whether the content can be decoded only together with that of the next part."""


class PartitionCopy(msgspec.Struct, array_like=True):
    """The end of a copy of a partition: where its parts are, and the rest of the partition's state."""

    name: str
    partition: int
    positions: dict[str, int]
    """How far the partition had been read."""
    written_from: int
    """No part comes before this offset of the log."""
    parts: int
    state: bytes

    @property
    def progress(self) -> int:
        """The sum of the positions, which is larger for the later of two copies of a partition."""
        return sum(self.positions.values())

    def reaches(self, log_starts: Mapping[str, int]) -> bool:
        """Whether Kafka, which begins at those offsets, has every record that came after it."""
        return all(offset >= log_starts.get(source, 0) for source, offset in self.positions.items())


class LedgerStatement(msgspec.Struct, array_like=True):
    """A worker's ledger as of one of its checkpoints; see statements.py."""

    ledger: str
    """The ledger's name."""
    serial: int
    run: str
    """A random name for the process that wrote the statement."""
    began_at: int
    """The serial that the state had when that process opened it."""
    home: int
    books: bytes

    def follows(self, other: "LedgerStatement") -> bool:
        """Whether this statement goes on from `other`, and not from an earlier state of the same ledger."""
        return self.serial > other.serial and (self.run == other.run or self.began_at >= other.serial)


class AmendmentReminder(msgspec.Struct, array_like=True):
    """The amendments that a worker has had, for the workers that were away when they were made."""

    amendments: list[Amendment]
    numbers: list[int]
    """The numbers of all its amendments, including erasures that the worker no longer has whole."""
    inherited: int
    """The amendments up to this number are from the single daemon that the group has replaced."""


class News(msgspec.Struct, omit_defaults=True):
    """A message's content other than lessons: forwarded labels, answers, progress, commands and more."""

    offers: list[Offer] = []
    claims: list[Claim] = []
    answers: list[Answer] = []
    sightings: SharedSightings | None = None
    progress: dict[str, int] = {}
    """For partitions of labels: before this offset, every label has met its event or been offered."""
    read_until: dict[str, float] = {}
    """The `progress` in event time, for the partitions that have more to read."""
    group: str = ""
    """The sender's consumer group, once Kafka holds offsets of it."""
    request: tuple[str, Request] | None = None
    """A command's request, after the name that the command has made up for it."""
    replies: list[tuple[str, Reply]] = []
    copy_part: CopyPart | None = None
    copy: PartitionCopy | None = None
    statement: LedgerStatement | None = None
    reminder: AmendmentReminder | None = None


class _Header(msgspec.Struct, omit_defaults=True):
    format: int


class _Encoded(_Header, omit_defaults=True):
    partition: int = msgspec.field(name="lane")
    lessons: bytes
    news: News | None = None


class LogEntry(NamedTuple):
    """One decoded message of the group's log."""

    partition: int
    lessons: Lessons
    news: News | None


_NO_LESSONS = Lessons(np.empty(0, LESSON), Features.empty(0)).to_bytes()


def decode_entry(message: bytes) -> LogEntry:
    """Raises ValueError for a message that no worker wrote."""
    if (found := msgspec.msgpack.decode(message, type=_Header).format) > FORMAT:
        raise StateError(f"another worker writes lessons of format {found}; upgrade this one")
    encoded = unpack(message, _Encoded)
    return LogEntry(encoded.partition, Lessons.from_bytes(encoded.lessons), encoded.news)


def news_in(record: Record) -> News | None:
    """The news in a record of the log. None for lessons, and for a record that no worker wrote."""
    try:
        return decode_entry(record.value if type(record.value) is bytes else b"").news
    except ValueError:
        return None


def encode_lessons(partition: int, lessons: Lessons) -> Iterator[bytes | None]:
    """Encode lessons as messages. None stands for a single lesson that no broker would take."""
    return _within_limit(
        len(lessons), lambda rows: _Encoded(FORMAT, partition, lessons.take(rows).to_bytes())
    )


def encode_sightings(partition: int, sightings: Sightings) -> Iterator[bytes | None]:
    def message_of(rows: Indices) -> _Encoded:
        return _of_news(News(sightings=SharedSightings.of(partition, sightings.take(rows))))

    return _within_limit(len(sightings), message_of)


def encode_news(news: News, standing: News | None) -> Iterator[bytes | None]:
    """Encode news as messages.

    `standing` comes last, since its progress vouches for the offers. None is an item too large.
    """
    answers = list(map(_fitting, news.answers))
    yield from _within_limit(
        len(news.offers), lambda rows: _of_news(News(offers=[news.offers[i] for i in rows]))
    )
    yield from _within_limit(
        len(news.claims), lambda rows: _of_news(News(claims=[news.claims[i] for i in rows]))
    )
    yield from _within_limit(len(answers), lambda rows: _of_news(News(answers=[answers[i] for i in rows])))
    for message in (News(replies=news.replies), standing or News()):
        if message != News():
            yield encode_whole(message)


def encode_whole(news: News) -> bytes:
    return pack(_of_news(news))


def _fitting(answer: Answer) -> Answer:
    """The answer, less its copied fields if need be. A rebuild takes a flag that it lacks for a pass."""
    if not answer.prediction.fields or len(pack(answer)) < MAX_ITEM_BYTES:
        return answer
    return replace(answer, prediction=replace(answer.prediction, fields=msgspec.UNSET))


def _of_news(news: News) -> _Encoded:
    return _Encoded(FORMAT, 0, _NO_LESSONS, news)


def _within_limit(count: int, message_of: Callable[[Indices], _Encoded]) -> Iterator[bytes | None]:
    """Messages for so many items, which are halved until they fit."""
    pending = [np.arange(count)] if count else []
    while pending:
        rows = pending.pop()
        if len(message := pack(message_of(rows))) <= MAX_MESSAGE_BYTES:
            yield message
        elif len(rows) == 1:
            yield None
        else:
            pending += reversed(np.array_split(rows, 2))
