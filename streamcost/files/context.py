"""The types that the readers of all file formats share, and the context in which they read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS, Config, LabelSource
from streamcost.errors import InputError
from streamcost.events.records import Fields, Unreadable

# A record before it is decoded: JSON text, the fields of a row, or the reason why it cannot be read.
RawRecord = bytes | Fields | Unreadable
RawRecords = Sequence[RawRecord]

# A batch is large enough to spread the cost of scoring it, and small enough to keep memory level.
BATCH_RECORDS = 4_000
BATCH_BYTES = 4 << 20
# How much of an unreadable record its dead letter keeps: enough to find it in the file.
EXCERPT_BYTES = 1_000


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

    def note(self, topic: str, text: str) -> None:
        """Keep the first note on each topic."""
        self.notes.setdefault(topic, f"{self.name}: {text}")

    def error(self, text: str) -> InputError:
        return InputError(f"{self.name}: {text}")

    def without_notes(self) -> "ReadContext":
        """A copy whose notes are dropped, for looking ahead in the file."""
        return replace(self, notes={})

    def time_fields(self) -> set[str]:
        event = self.config.event
        return _canonical(
            *event.time_fields, event.label_time, *(self.labels.time_fields if self.labels else ())
        )

    def verbatim_fields(self) -> set[str]:
        """The fields that are never numbers, whatever they look like."""
        event = self.config.event
        return _canonical(event.id, self.labels.id if self.labels else None, *event.text, *event.categories)

    def named_fields(self) -> set[str]:
        """Every field to which the config gives a role."""
        config, event = self.config, self.config.event
        costs = [name for formula in config.costs.stated().values() for name in formula.fields]
        costs += DEFAULT_COST_FIELDS
        costs += [name for expression in config.expressions().values() for name in expression.fields]
        labels = [
            event.label,
            self.labels.label if self.labels else None,
            *(b.field for b in config.baselines.values()),
        ]
        others = _canonical(*costs, *labels, *event.outcome, *(event.features or ()))
        return self.time_fields() | self.verbatim_fields() | others


def too_large(start: bytes, limit: int) -> Unreadable:
    """What stands in for a record that is over the size limit."""
    return Unreadable(
        "too_large", f"the record is longer than limits.record_bytes ({limit:,})", excerpt(start)
    )


def excerpt(content: bytes) -> str:
    return content[:EXCERPT_BYTES].decode(errors="replace")


def _canonical(*names: str | None) -> set[str]:
    return {canonical(name) for name in names if name}
