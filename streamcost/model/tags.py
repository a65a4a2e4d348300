"""The model of a stream with tags: a model of two classes for each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Bag, Indices, Keys, Mask
from streamcost.model.frozen import FrozenModel
from streamcost.model.lessons import Lessons
from streamcost.model.model import Model
from streamcost.model.saved import Snapshot
from streamcost.model.status import ModelStatus


@dataclass(frozen=True)
class FrozenTags:
    """The frozen model of each tag, by the tag's key."""

    version: int
    learned: Mapping[int, FrozenModel]
    blank: FrozenModel

    def __getitem__(self, tag: int) -> FrozenModel:
        return self.learned.get(tag, self.blank)

    def category_stats(self, lessons: Lessons) -> Bag:
        """The statistics of the lessons' categories, each under its own tag."""
        parts = [
            (self[tag].encoder.with_category_stats(lessons.features.take(rows)).category_stats, rows)
            for tag, rows in _by_tag(lessons)
        ]
        bags, rows = zip(*parts, strict=True)
        return Bag.concatenate(bags).take(np.argsort(np.concatenate(rows)))


class TagModels:
    """Gives each lesson to its tag's model.

    A tag that has left the config keeps its model, and so goes on from there if it is put back.
    """

    def __init__(self, new_model: Callable[[int], Model]) -> None:
        self._new_model, self._models = new_model, dict[int, Model]()

    def __getitem__(self, tag: int) -> Model:
        if tag not in self._models:
            self._models[tag] = self._new_model(tag)
        return self._models[tag]

    @property
    def version(self) -> int:
        return sum(model.version for model in self._models.values())

    def frozen(self) -> FrozenTags:
        learned = {tag: model.frozen() for tag, model in self._models.items()}
        return FrozenTags(self.version, learned, self._blank)

    def status(self) -> ModelStatus:
        each = [model.status() for _, model in sorted(self._models.items())]
        return ModelStatus(
            lessons=[sum(status.lessons[label] for status in each) for label in (0, 1)],
            drifts=sum(status.drifts for status in each),
            z=max((status.z for status in each), default=0.0),
            base_rate=fmean([status.base_rate for status in each] or [0.5]),
        )

    def learn(self, lessons: Lessons) -> None:
        for tag, rows in _by_tag(lessons):
            self[tag].learn(lessons.take(rows))

    def blank(self) -> "TagModels":
        return TagModels(self._new_model)

    def erase_categories(self, is_named: Callable[[NDArray[Any]], Mask]) -> None:
        for model in self._models.values():
            model.erase_categories(is_named)

    def erase_numbers(self, is_named: Callable[[Keys, NDArray[np.float32]], Mask]) -> None:
        for model in self._models.values():
            model.erase_numbers(is_named)

    def snapshot(self) -> Snapshot:
        return {str(tag): model.snapshot() for tag, model in sorted(self._models.items()) if model.version}

    def restore(self, state: Snapshot) -> None:
        self._models = {}
        for tag, saved in state.items():
            self[int(tag)].restore(saved)

    @cached_property
    def _blank(self) -> FrozenModel:
        return self._new_model(0).frozen()


def _by_tag(lessons: Lessons) -> Iterator[tuple[int, Indices]]:
    tags = lessons.rows["tag"]
    return ((tag, np.flatnonzero(tags == tag)) for tag in np.unique(tags).tolist())
