"""What the trainer needs of a model, be it of two classes, of many, or of tags."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Bag, Keys, Mask
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot


class Learner(Protocol):
    """A model that changes only by lessons and erasures."""

    @property
    def version(self) -> int:
        """The number of lessons applied."""

    @property
    def drifts(self) -> int:
        """How often drift has been detected."""

    def learn(self, lessons: Lessons) -> None: ...

    def category_stats(self, lessons: Lessons) -> Bag:
        """The statistics that the lessons' categories would be scored with now."""

    def blank(self) -> Self:
        """A new model with the same settings, which has learned nothing."""

    def erase_categories(self, is_named: Callable[[NDArray[Any]], Mask]) -> None: ...
    def erase_numbers(self, is_named: Callable[[Keys, NDArray[np.float32]], Mask]) -> None: ...
    def snapshot(self) -> Snapshot: ...
    def restore(self, state: Snapshot) -> None: ...
