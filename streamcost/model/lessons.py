"""Lessons: the labelled events that passed the gate, and the only thing that changes a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.config.settings import VOTERS
from streamcost.events.features import Features, Floats, Indices, Mask
from streamcost.model.rows import RowFormat, converted, dtype_of, format_of

FORMAT = 2
"""The version of encoded lessons. Part of the state format."""

LESSON = np.dtype(
    [
        ("id", "<u8"),  # Seeds the random draws for this lesson.
        ("label", "?"),
        ("importance", "<f8"),  # Under its label.
        ("weight", "<f8"),  # Inverse propensity weight: how many events of the stream it stands for.
        ("class_importances", "<f8", 2),  # Under label 0 and 1; NaN if unknown when it was scored.
        ("votes", "<f8", len(VOTERS)),  # As cast when it was scored; NaN from a voter that could not vote.
        ("surge", "<f8"),  # The blend's burst input, when it was scored.
        ("version", "<u8"),  # Of the model that scored it.
        ("count", "<u8"),  # The engine's count of records, which orders the lessons of a step.
        ("began", "<f8"),  # When its event began to wait; NaN without times.
        ("is_report", "?"),  # Whether it is a positive that is learned before its wait has ended.
        ("event", "<u8"),  # A hash of its event's id.
        ("heard", "<f8"),  # The stream time at which its label came, or its silence was taken for one.
        ("origin", "<u4"),  # The key of the name of its label's source; 0 for silence.
        ("amended", "<u8"),  # The number of the last amendment that its partition had applied.
        ("retracts", "?"),  # It teaches nothing, and only says that the event's other label was wrong.
        ("tag", "<u4"),  # With `[tags]`, the key of the one that `label` answers.
        ("class", "<i4"),  # With `[classes]`, the key of its class, in place of `label`.
        ("withdraws", "?"),  # With `retracts`: it says instead that this very verdict was taken back.
    ]
)
"""One lesson, apart from its features."""
_ROW_FORMAT = format_of(LESSON)
_ABSENT = {"votes": np.nan, "began": np.nan, "heard": np.nan}
_ROWS_OF_FORMAT_1: RowFormat = [
    ("id", "<u8", 1), ("label", "|b1", 1), ("importance", "<f8", 1), ("weight", "<f8", 1),
    ("class_importances", "<f8", 2), ("votes", "<f8", 4), ("surge", "<f8", 1), ("version", "<u8", 1),
]  # fmt: skip


class _EncodedRows(msgspec.Struct, kw_only=True):
    format: int
    rows: bytes = msgspec.field(name="facts")
    row_format: RowFormat = msgspec.field(default_factory=lambda: _ROWS_OF_FORMAT_1)

    def read(self) -> NDArray[Any]:
        if not 1 <= self.format <= FORMAT:
            raise ValueError(f"the lessons have format {self.format}; this release reads up to {FORMAT}")
        dtype = LESSON if self.row_format == _ROW_FORMAT else dtype_of(self.row_format)
        rows = converted(np.frombuffer(self.rows, dtype), LESSON, _ABSENT)
        if self.format == 1:
            rows["count"] = rows["id"]
        return rows


class _Encoded(_EncodedRows, kw_only=True):
    """Lessons as stored and published. Part of the state format."""

    features: list[list[bytes]]
    traces: list[bytes] = []
    names: dict[int, str] = {}


@dataclass(frozen=True)
class Lessons:
    """A batch of lessons: for each, a row of dtype `LESSON` and its features."""

    rows: NDArray[Any]
    features: Features
    traces: Sequence[bytes | bytearray] = ()
    """Each event's entities, by which `forget` finds it. There are none without a history."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The names of the lessons' classes, by key."""

    @classmethod
    def none(cls) -> "Lessons":
        return cls(np.zeros(0, LESSON), Features.empty(0))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> Mask:
        return self.rows["label"]

    @property
    def weights(self) -> Floats:
        return self.rows["weight"]

    @property
    def importances(self) -> Floats:
        return self.rows["importance"]

    @property
    def heard_at(self) -> float:
        """The median time at which their labels came; NaN if most have none."""
        return median_of(self.rows["heard"])

    def take(self, which: Indices) -> "Lessons":
        traces = [self.traces[row] for row in which.tolist()] if self.traces else ()
        return Lessons(self.rows.take(which), self.features.take(which), traces, self.names)

    def where(self, keep: Mask) -> "Lessons":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    @classmethod
    def concatenate(cls, parts: Sequence["Lessons"]) -> "Lessons":
        if len(parts) == 1:
            return parts[0]
        rows = np.frombuffer(b"".join(part.rows.tobytes() for part in parts), LESSON)
        traces: list[bytes | bytearray] = []
        if any(part.traces for part in parts):
            for part in parts:
                traces += part.traces or [b""] * len(part)
        names = {key: name for part in reversed(parts) for key, name in part.names.items()}
        return cls(rows, Features.concatenate([part.features for part in parts]), traces, names)

    @classmethod
    def in_order(cls, parts: Sequence["Lessons"]) -> "Lessons":
        """Concatenate lessons in the order of their records, whichever way those were cut into polls."""
        lessons = cls.concatenate(parts)
        counts = lessons.rows["count"]
        return (
            lessons if (counts[:-1] <= counts[1:]).all() else lessons.take(np.argsort(counts, kind="stable"))
        )

    def to_bytes(self) -> bytes:
        rows, features, traces = self.rows.tobytes(), self.features.pack(), list(map(bytes, self.traces))
        names = {key: self.names[key] for key in self.rows["class"].tolist() if key in self.names}
        return msgspec.msgpack.encode(
            _Encoded(
                format=FORMAT,
                rows=rows,
                row_format=_ROW_FORMAT,
                features=features,
                traces=traces,
                names=names,
            )
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Lessons":
        """Raises ValueError for anything but lessons of a known format."""
        encoded = msgspec.msgpack.decode(data, type=_Encoded)
        rows = encoded.read()
        features = encoded.features + [[b""] * len(rows)] * (len(Features._fields) - len(encoded.features))
        sizes = [*map(len, features), len(encoded.traces or rows)]
        if sizes != [len(rows)] * (len(Features._fields) + 1):
            raise ValueError("the lessons' rows and features do not match")
        return cls(rows, Features.unpack(features), encoded.traces, encoded.names)


def median_of(values: Floats) -> float:
    """The lower median; NaN if there are none, or most are."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else np.nan


def rows_of_lessons(data: bytes) -> NDArray[Any]:
    """The rows of encoded lessons, without the work of unpacking their features."""
    return msgspec.msgpack.decode(data, type=_EncodedRows).read()
