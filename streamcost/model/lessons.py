"""Lessons: the labelled events that passed the gate, and the only thing that changes a model."""

from collections.abc import Sequence
from dataclasses import dataclass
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
        ("delay", "<f8"),  # If it is a report: how long after that it came. Otherwise NaN.
    ]
)
"""One lesson, apart from its features."""
_ROW_FORMAT = format_of(LESSON)
_ABSENT = {"votes": np.nan, "began": np.nan, "delay": np.nan}
_ROWS_OF_FORMAT_1: RowFormat = [
    ("id", "<u8", 1), ("label", "|b1", 1), ("importance", "<f8", 1), ("weight", "<f8", 1),
    ("class_importances", "<f8", 2), ("votes", "<f8", 4), ("surge", "<f8", 1), ("version", "<u8", 1),
]  # fmt: skip


class _Encoded(msgspec.Struct):
    """Lessons as stored and published. Part of the state format."""

    format: int
    rows: bytes = msgspec.field(name="facts")
    features: list[list[bytes]]
    row_format: RowFormat = msgspec.field(default_factory=lambda: _ROWS_OF_FORMAT_1)


@dataclass(frozen=True)
class Lessons:
    """A batch of lessons: for each, a row of dtype `LESSON` and its features."""

    rows: NDArray[Any]
    features: Features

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

    def take(self, which: Indices) -> "Lessons":
        return Lessons(self.rows[which], self.features.take(which))

    @classmethod
    def concatenate(cls, parts: Sequence["Lessons"]) -> "Lessons":
        if len(parts) == 1:
            return parts[0]
        rows = np.frombuffer(b"".join(part.rows.tobytes() for part in parts), LESSON)
        return cls(rows, Features.concatenate([part.features for part in parts]))

    @classmethod
    def in_order(cls, parts: Sequence["Lessons"]) -> "Lessons":
        """In the order of their records, whichever way those were cut into polls."""
        lessons = cls.concatenate(parts)
        counts = lessons.rows["count"]
        return (
            lessons if (counts[:-1] <= counts[1:]).all() else lessons.take(np.argsort(counts, kind="stable"))
        )

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(
            _Encoded(FORMAT, self.rows.tobytes(), self.features.pack(), _ROW_FORMAT)
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Lessons":
        """Raises ValueError for anything but lessons of a known format."""
        encoded = msgspec.msgpack.decode(data, type=_Encoded)
        if not 1 <= encoded.format <= FORMAT:
            raise ValueError(f"the lessons have format {encoded.format}; this release reads up to {FORMAT}")
        dtype = LESSON if encoded.row_format == _ROW_FORMAT else dtype_of(encoded.row_format)
        rows = converted(np.frombuffer(encoded.rows, dtype), LESSON, _ABSENT)
        if encoded.format == 1:
            rows["count"] = rows["id"]
        features = encoded.features + [[b""] * len(rows)] * (len(Features._fields) - len(encoded.features))
        if [len(bag) for bag in features] != [len(rows)] * len(Features._fields):
            raise ValueError("the lessons' rows and features do not match")
        return cls(rows, Features.unpack(features))
