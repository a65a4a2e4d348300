"""Lessons: the labelled events that passed the gate, and the only thing that changes a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.config.settings import VOTERS
from streamcost.events.features import Features, Floats, Indices, Mask

FORMAT = 1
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
    ]
)
"""One lesson, apart from its features. Part of the state format."""


class _Encoded(msgspec.Struct):
    """Lessons as stored and published; `facts` is the bytes of their rows. Part of the state format."""

    format: int
    facts: bytes
    features: list[list[bytes]]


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

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(_Encoded(FORMAT, self.rows.tobytes(), self.features.pack()))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Lessons":
        """Raises ValueError for anything but lessons of a known format."""
        encoded = msgspec.msgpack.decode(data, type=_Encoded)
        if encoded.format != FORMAT:
            raise ValueError(f"the lessons have format {encoded.format}; this release reads format {FORMAT}")
        rows = np.frombuffer(encoded.facts, LESSON)
        if [len(bag) for bag in encoded.features] != [len(rows)] * len(Features._fields):
            raise ValueError("the lessons' rows and features do not match")
        return cls(rows, Features.unpack(encoded.features))
