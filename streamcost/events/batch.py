"""The batch: decoded records as columns. Everything behind the decoder works on this one shape."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.events.costs import cost_matrices, importances_of
from streamcost.events.features import Features, Floats, Hashes, Indices, Mask
from streamcost.events.layout import ABSENT
from streamcost.events.records import Record

Objects = NDArray[np.object_]
Labels = NDArray[np.int32]

NO_LABEL = -1
"""The label of a record that has none. Part of the state format."""
TAKEN_BACK = -2
"""The label of a record that takes the desk's verdict back. Part of the state format."""
NO_OUTCOME = b"{}"
"""The outcome fields of a label that has none. Part of the state format."""
BASELINE_ABSENT, BASELINE_UNREADABLE = -1, -2
"""Codes for an event that lacks the baseline's field, and for one whose value is neither yes nor no."""
NO_RULE = -1
_PARTITION = re.compile(r"\[\d+]$")


def topic_of(source: str) -> str:
    """The topic of a partition such as "payments[0]". A file's name stays as it is."""
    return _PARTITION.sub("", source)


def objects(items: Iterable[object], count: int = -1) -> Objects:
    return np.fromiter(items, object, count)


def _filled(count: int, value: object, dtype: type = object, *width: int) -> NDArray[Any]:
    values: NDArray[Any] = np.empty((count, *width), dtype)
    values.fill(value)
    return values


class Batch(Struct, frozen=True, eq=False):
    """Decoded records as columns. Each attribute is a column, with one row for each record.

    A row is an event if it is `scorable`, and a label if it has one of `labels`. It can be both: only the
    join knows whether such a record is a new event, or the label of an event that is waiting. A row that is
    neither has a dead letter in `faults`, or else is `skipped`.
    """

    sources: Objects
    offsets: Indices
    timestamps: Floats
    """The Kafka timestamp, in epoch seconds; NaN if there is none."""
    in_kafka: Mask
    headers: Objects
    """The Kafka headers, as pairs of name and value; None if there are none."""
    asked: Mask
    """Whether someone who sent the record over HTTP may be waiting for its decision."""
    counts: Indices
    """How many records the engine had counted before each. See `counted_from`."""

    ids: Objects
    """The id that predictions show: the record's own, or else its position."""
    has_id: Mask
    keys: Objects
    """The id as text, the same for 7 and "7". It is what events and labels are joined on."""
    own_times: Floats
    """The time in the record's time field; NaN if it has none."""
    labels: Labels
    """The value of each label, as in labels.py, or NO_LABEL or TAKEN_BACK."""
    label_details: Objects
    """The name of a label's class, or the answers of its tags."""
    label_sources: Objects
    """The name of the one of `labels.sources` whose layout the record has; otherwise None."""
    heard: Floats
    """The stream time at which the record came. NaN until its partition has seen it."""
    scorable: Mask
    faults: Objects
    """None, or the dead letter that the record becomes unless it is the label of a waiting event."""

    features: Features
    costs: Floats
    """Indexed by record, action and label; see costs.py. A cost that needs an outcome field is NaN."""
    labelled_costs: Floats
    """The cost matrices, completed from the outcome of an event that brought its label. Never scored with."""
    tag_costs: Floats
    """Each tag's cost matrix, by record and tag. `costs` is then their mean."""
    uncosted: Mask
    """True for an event that a rule decides although its costs cannot be worked out. They are then all 0."""
    cost_inputs: Objects
    """If costs need an outcome: an event's other fields that they are made from, as JSON."""
    outcomes: Objects
    """A label's outcome fields, as JSON."""
    baselines: NDArray[np.int8]
    """For each of the config's baselines: an action's number, BASELINE_ABSENT or BASELINE_UNREADABLE."""
    blocked_elsewhere: Mask
    """True where `event.blocked` holds."""
    rules: Indices
    """The index of the first rule that matches, or NO_RULE."""

    key_hashes: Hashes
    """The hash of each of the history's key fields; 0 where it is missing."""
    history_values: Floats
    """Each of history.values, and then each latitude and longitude of history.places."""
    answers: Floats
    """The history's answer to each of `Config.queries`. No columns until the history has been asked."""
    traces: Objects
    """What the history needs of an event if a report comes for it. Empty until the history has seen it."""

    blocks: Objects
    block_rows: Indices
    """The record's row in its block, which keeps the original values for a flag's reasons to quote."""

    @classmethod
    def blank(cls, count: int, config: Config) -> "Batch":
        """A batch of empty rows, to be filled in by `with_columns`."""

        column = partial(_filled, count)
        nothing, zeros, no = column(None), column(0, np.int64), column(False, bool)
        unknown, costs = column(np.nan, float), column(np.nan, float, len(config.action_names), 2)
        return cls(
            sources=nothing, offsets=zeros, timestamps=unknown, in_kafka=no, headers=nothing, asked=no,
            counts=zeros,
            ids=nothing, has_id=no, keys=nothing, own_times=unknown,
            labels=column(NO_LABEL, np.int32), label_details=column(""), label_sources=nothing, heard=unknown,
            scorable=no, faults=column(None),
            features=Features.empty(count), costs=costs, labelled_costs=costs[:, :2], uncosted=no,
            tag_costs=column(np.nan, float, len(config.tags), 2, 2),
            cost_inputs=column(b""), outcomes=column(NO_OUTCOME),
            baselines=column(0, np.int8, len(config.baselines)), rules=column(NO_RULE, np.int64),
            blocked_elsewhere=no,
            key_hashes=column(0, np.uint64, len(config.history.key_fields)),
            history_values=column(np.nan, float, len(config.history.values) + 2 * len(config.history.places)),
            answers=column(np.nan, float, 0), traces=column(b""),
            blocks=nothing, block_rows=zeros,
        )  # fmt: skip

    @classmethod
    def concatenate(cls, batches: Sequence["Batch"]) -> "Batch":
        filled = [batch for batch in batches if len(batch)]
        if len(filled) < 2:
            return filled[0] if filled else EMPTY
        columns: list[Any] = [
            Features.concatenate(parts) if isinstance(parts[0], Features) else np.concatenate(parts)
            for parts in zip(*map(astuple, filled), strict=True)
        ]
        return cls(*columns)

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, rows: Indices | slice) -> "Batch":
        if isinstance(rows, slice) and len(range(len(self))[rows]) == len(self) and rows.step is None:
            return self
        columns: list[Any] = [
            column.take(rows) if isinstance(column, Features) else column[rows] for column in astuple(self)
        ]
        return Batch(*columns)

    def where(self, keep: Mask) -> "Batch":
        return self if np.count_nonzero(keep) == len(keep) else self.take(keep.nonzero()[0])

    def with_columns(self, **columns: NDArray[Any] | Features) -> "Batch":
        return replace(self, **columns)

    def with_features(self, features: Features) -> "Batch":
        return replace(self, features=features)

    def counted_as(self, count: int) -> "Batch":
        """Give every record the same count, as if each were the next one in the stream."""
        return replace(self, counts=np.full(len(self), count))

    def counted_from(self, count: int) -> "Batch":
        """Number the records. An event of a file that has no id gets its key from that number."""
        counts, keys = np.arange(count, count + len(self)), self.keys
        if not self.has_id.all():
            # No label can name it, as one can a Kafka position. The prefix keeps it apart from real ids.
            keys = objects(key or f"\1{number:012d}" for number, key in enumerate(keys.tolist(), count))
        return replace(self, counts=counts, keys=keys)

    @property
    def times(self) -> Floats:
        """Event time: the record's own, or else Kafka's. NaN if it has neither."""
        return np.where(np.isnan(self.own_times), self.timestamps, self.own_times)

    @property
    def importances(self) -> Floats:
        """What a wrong decision would cost under label 0 and under label 1."""
        return importances_of(cost_matrices(self.costs))

    @property
    def usable(self) -> Mask:
        """Whether the record is an event or a label."""
        return np.asarray(self.scorable | (self.labels != NO_LABEL))

    @property
    def skipped(self) -> Mask:
        """Whether the record is a tombstone, or meets no `where`."""
        return np.asarray(~(self.usable | self.faults.astype(bool)))

    def origins(self, rows: Sequence[int] | slice = slice(None)) -> list[str]:
        """The names of the sources of these records' labels: as the config has them, else topic or file."""
        places = self.sources[rows].tolist()
        topics = {place: topic_of(place) for place in set(places)}
        return [
            name or topics[at] for name, at in zip(self.label_sources[rows].tolist(), places, strict=True)
        ]

    def position(self, row: int) -> str:
        return f"{self.sources[row]}@{self.offsets[row]}"

    def record(self, row: int) -> Record:
        """The record as far as the batch has it: its position, and its fields after decoding."""
        names = self.blocks[row].layout.names if self.blocks[row] else ()
        fields = {name: self.value(row, place) for place, name in enumerate(names)}
        timestamp = None if np.isnan(self.timestamps[row]) else float(self.timestamps[row])
        source, offset = self.sources[row], int(self.offsets[row])
        return Record(source, offset, fields, timestamp, in_kafka=bool(self.in_kafka[row]))

    def field(self, row: int, name: str) -> Any:
        """The original value of the field with this canonical name; None if the record has none."""
        return self.value(row, self.blocks[row].layout.places.get(name, ABSENT))

    def value(self, row: int, place: int) -> Any:
        """The original value of a field. `place` is its index in the layout of the row's block."""
        return self.blocks[row].value(self.block_rows[row], place)


EMPTY = Batch.blank(0, Config())
