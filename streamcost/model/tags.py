"""The model of a stream with tags: a model of two classes for each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Bag, Indices, Keys, Mask
from streamcost.model.frozen import FrozenModel
from streamcost.model.lessons import Lessons
from streamcost.model.model import Model
from streamcost.model.saved import Snapshot


class FrozenTags(NamedTuple):
    """The frozen models of the config's tags, by the tag's key."""

    version: int
    tags: Mapping[int, FrozenModel]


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

    @property
    def drifts(self) -> int:
        return sum(model.drifts for model in self._models.values())

    def frozen(self, tags: Iterable[int]) -> FrozenTags:
        return FrozenTags(self.version, {tag: self[tag].frozen() for tag in tags})

    def learn(self, lessons: Lessons) -> None:
        for model, rows in self._split(lessons):
            model.learn(lessons.take(rows))

    def category_stats(self, lessons: Lessons) -> Bag:
        parts = [(model.category_stats(lessons.take(rows)), rows) for model, rows in self._split(lessons)]
        bags, rows = zip(*parts, strict=True)
        return Bag.concatenate(bags).take(np.argsort(np.concatenate(rows)))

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

    def _split(self, lessons: Lessons) -> Iterator[tuple[Model, Indices]]:
        tags = lessons.rows["tag"]
        return ((self[tag], np.flatnonzero(tags == tag)) for tag in np.unique(tags).tolist())
