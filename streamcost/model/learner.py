"""What the trainer needs of a model, be it of two classes, of many, or of tags."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.events.features import Keys, Mask
from streamcost.events.labels import tag_key
from streamcost.model.classes.model import ClassModel
from streamcost.model.lessons import Lessons
from streamcost.model.model import Model
from streamcost.model.saved import Snapshot
from streamcost.model.status import ModelStatus
from streamcost.model.tags import TagModels


class Learner(Protocol):
    """A model that changes only by lessons and erasures."""

    @property
    def version(self) -> int:
        """The number of lessons applied."""

    def frozen(self) -> Any:
        """All that scoring reads. It holds until the model next changes."""

    def status(self) -> ModelStatus: ...

    def learn(self, lessons: Lessons) -> None: ...

    def blank(self) -> Self:
        """A new model with the same settings, which has learned nothing."""

    def erase_categories(self, is_named: Callable[[NDArray[Any]], Mask]) -> None: ...
    def erase_numbers(self, is_named: Callable[[Keys, NDArray[np.float32]], Mask]) -> None: ...
    def snapshot(self) -> Snapshot: ...
    def restore(self, state: Snapshot) -> None: ...


def learner_for(config: Config, executor: Executor, timer: Callable[[], float]) -> Learner:
    """A new model for the config's question. `executor` runs long fits, and `timer` serves the metrics."""
    if config.classes:
        return ClassModel(config)
    if config.tags:
        configs = {tag_key(name): config.of_tag(name) for name in config.tags}
        return TagModels(lambda tag: Model(configs.get(tag, config), executor, timer))
    return Model(config, executor, timer)
