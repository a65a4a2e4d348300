"""The types that the readers of all file formats share, and the context in which they read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Protocol

from msgspec.structs import replace as replace_struct

from streamcost.config import mentions
from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical
from streamcost.config.privacy import HIDDEN, Privacy
from streamcost.config.settings import DEFAULT_COST_FIELDS, Config, LabelSource, Timed
from streamcost.config.syntax import Field, Operation
from streamcost.errors import InputError
from streamcost.events.cost_currencies import currency_parts
from streamcost.events.records import Fields, Unreadable
from streamcost.masking.text import masked_fragment

# A record before it is decoded: JSON text, the fields of a row, or the reason why it cannot be read.
RawRecord = bytes | Fields | Unreadable
RawRecords = Sequence[RawRecord]

# A batch is large enough to spread the cost of scoring it, and small enough to keep memory level.
BATCH_RECORDS = 4_000
BATCH_BYTES = 4 << 20
_BATCH_DOCUMENTS = 200
# How much of an unreadable record its dead letter keeps: enough to find it in the file.
EXCERPT_BYTES = 1_000
# How much of a value a message quotes, so that it fits on a line.
_QUOTED_CHARACTERS = 40


class FormatReader(Protocol):
    """Reads the records of one file in one format."""

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, where its size is known."""

    def read(self) -> Iterator[RawRecords]:
        """All records in order. It can be called once."""

    def preview(self) -> Iterator[RawRecords]:
        """The records from the start, without disturbing `read`. A pipe gives only its first megabyte."""


@dataclass(frozen=True)
class ReadContext:
    """A file's name and config, and the notes that tell the user what was guessed or skipped in it."""

    name: str
    config: Config
    labels: LabelSource | None = None
    notes: dict[str, str] = field(default_factory=dict)
    detected: defaultdict[str, set[str | int]] = field(default_factory=lambda: defaultdict(set))
    """The ways in which the file turned out to be written, by the key of [input] that would state each."""
    categories: set[str] = field(default_factory=set)
    """The columns of numbers that the file has typed as categories."""
    currencies: dict[str, Counter[str]] = field(default_factory=dict)
    """The currencies in the first cells of each column whose amounts are given as plain numbers."""

    def note(self, topic: str, text: str) -> None:
        """Keep the first note on each topic."""
        self.notes.setdefault(topic, f"{self.name}: {text}")

    def error(self, text: str) -> InputError:
        return InputError(f"{self.name}: {text}")

    def refusal(self, predicate: str) -> InputError:
        """An error whose sentence has the file as its subject."""
        return InputError(f"{self.name} {predicate}")

    def is_private(self, name: str) -> bool:
        return name in self._privacy

    def quoted(self, value: str, *names: str) -> str:
        """A value as a note or an error may show it, given the fields that it may have come from."""
        if any(map(self.is_private, names)):
            return HIDDEN
        shown = self.shown(names[0], value) if len(names) == 1 else masked_fragment(value)
        return repr(shown[:_QUOTED_CHARACTERS])

    def shown(self, name: str, cell: str) -> str:
        """A field's text, hidden if it is private and otherwise masked."""
        return str(self._privacy.shown(name, cell))

    def without_notes(self) -> "ReadContext":
        """A copy whose notes are dropped, for looking ahead in the file."""
        return replace(self, notes={}, detected=defaultdict(set), categories=set(), currencies={})

    def time_fields(self) -> set[str]:
        """The fields that hold a time, or the date of one that is joined from several."""
        return _canonical(
            self.config.event.label_time, *(name for t in self._timed for name in t.time_fields[:1])
        )

    def verbatim_fields(self) -> set[str]:
        """The fields that are never numbers, whatever they look like."""
        event, sources = self.config.event, self._sources
        names = _canonical(event.id, *(source.id for source in sources), *event.text, *event.categories)
        if self.config.classes or self.config.tags:  # "3,7" is two tags, and the class "1.10" is not "1.1".
            names |= _canonical(event.label, *(source.label for source in sources))
        formulas = Lineage(self.config).formulas
        for name, formula in formulas.items():
            match formula.root:
                case Field(original) if name in names:
                    names.add(original)
                case Operation("decimal", (Field(base64), _)):
                    names.add(base64)
        parts = (name for timed in self._timed if len(timed.time_fields) > 1 for name in timed.time_fields)
        return names | _canonical(*parts, *currency_parts(self.config).values())

    def named_fields(self) -> set[str]:
        """Every field to which the config gives a role."""
        event = self.config.event
        # To have a field ignored, hidden or shown gives it no role, and two columns may then share its name.
        without_role = replace_struct(
            self.config, event=replace_struct(event, ignore=(), private=(), public=())
        )
        return _canonical(*mentions.named_fields(without_role), *DEFAULT_COST_FIELDS)

    @cached_property
    def _privacy(self) -> Privacy:
        return Privacy(self.config)

    @property
    def _sources(self) -> list[LabelSource]:
        """The label sources whose labels this file may hold."""
        if self.labels is None:
            return self.config.sources_among_events
        return [self.labels, *(s for s in self.config.labels.sources if s.topic == self.labels.topic)]

    @property
    def _timed(self) -> list[Timed]:
        return [self.config.event, *self._sources]


def too_large(start: bytes, limit: int) -> Unreadable:
    """The placeholder for a record that is over the size limit."""
    return Unreadable(
        "too_large", f"the record is longer than limits.record_bytes ({limit:,})", excerpt(start)
    )


def in_batches(records: Iterable[RawRecord]) -> Iterator[RawRecords]:
    """Batches of documents. They are far smaller than a table's, since each record may be large."""
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH_DOCUMENTS)):
        yield batch


def excerpt(content: bytes) -> str:
    return content[:EXCERPT_BYTES].decode(errors="replace")


def _canonical(*names: str | None) -> set[str]:
    return {canonical(name) for name in names if name}
