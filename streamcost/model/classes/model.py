"""The model for many classes as a whole: applies lessons to every part, and gives frozen copies of itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.events.features import Features, Floats, Keys, Mask
from streamcost.model.categories import PART_OF_A_VALUE
from streamcost.model.classes.blend import ClassBlend
from streamcost.model.classes.census import Census
from streamcost.model.classes.drift import ClassDriftDetector
from streamcost.model.classes.fields import numbers_of
from streamcost.model.classes.frozen import FIELDS, WORDS, FrozenClassModel, inputs_of, with_numbers
from streamcost.model.classes.points import WINDOW, PointVoter
from streamcost.model.classes.targets import Targets, padded
from streamcost.model.classes.tokens import TokenVoter
from streamcost.model.columns import Columns, widened
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved, Snapshot
from streamcost.model.status import ModelStatus
from streamcost.model.vector_fields import VectorFinder, VectorKey, vectors_in

MATURE_STEP = 64
"""The events in a step of a mature stream, and the most lessons that are applied at once."""
HALF_LIFE, HALF_LIFE_A_CLASS = 20_000, 200
"""What a lesson taught is halved after the first so many more, plus the second for each class."""
KEPT_ON_DRIFT = 0.02

_BATCH_DIVISOR = 32
"""At most about one lesson is applied at once for this many that the model already has."""
_DECAY_EVERY = 2_048
_WORD_SLOTS, _FIELD_SLOTS = 2**20, 2**17
"""The sizes of the hashed counts of tokens. Part of the state format."""
_BLEND_PRIOR = np.array(
    [
        *[(1.0, 0.3), (0.3, 0.3), (0.0, 1.0)],  # The census: common, recent and young.
        *[(0.8, 0.5), (0.0, 1.0), (0.6, 0.4)],  # Words: naive Bayes twice, and the regression.
        *[(0.3, 0.5), (0.0, 0.5), (0.3, 0.4)],  # Fields: the same.
        *[(0.2, 0.2), (0.3, 0.3)],  # Numbers: the discriminant and the neighbours.
        *[(0.1, 0.2), (0.3, 0.3)],  # Vectors: the same.
    ]
)
"""The mean and the deviation of each vote's weight before any lesson."""


class ClassModel(Saved):
    """The voters for many classes, and their blend. `drifts` counts how often drift has been detected.

    `recent_numbers` holds the numbers of that voter's window as they came, by which an erasure finds them.
    """

    SAVED = (
        "census", "columns", "words", "fields", "numbers", "recent_numbers", "vector_finder", "blend",
        "drift_detector", "drifts",
    )  # fmt: skip

    def __init__(self, config: Config) -> None:
        self._config = config
        self.census, self.columns = Census(), Columns()
        self.words, self.fields = TokenVoter(_WORD_SLOTS), TokenVoter(_FIELD_SLOTS)
        self.numbers, self.recent_numbers = PointVoter(), np.empty((0, 0), np.float32)
        self.vectors: dict[VectorKey, PointVoter] = {}
        self.vector_finder = VectorFinder()
        self.blend = ClassBlend(_BLEND_PRIOR)
        self.drift_detector, self.drifts = ClassDriftDetector(), 0
        self._frozen: FrozenClassModel | None = None

    @property
    def version(self) -> int:
        """The number of lessons applied."""
        return self.census.version

    def frozen(self) -> FrozenClassModel:
        """The model as it stands, for scoring."""
        if self._frozen is None:
            classes = len(self.census)
            self._frozen = FrozenClassModel(
                census=self.census,
                columns=self.columns,
                words=self.words,
                fields=self.fields,
                numbers=self.numbers.frozen(classes),
                vectors={key: each for key, voter in self.vectors.items() if (each := voter.frozen(classes))},
                blend=self.blend,
            )
        return self._frozen

    def status(self) -> ModelStatus:
        return ModelStatus([self.version, 0], self.drifts)

    def learn(self, lessons: Lessons) -> None:
        start = 0
        while start < len(lessons):
            end = min(len(lessons), start + min(1 + self.version // _BATCH_DIVISOR, MATURE_STEP))
            self._apply(lessons if end - start == len(lessons) else lessons.take(np.arange(start, end)))
            start = end

    def blank(self) -> "ClassModel":
        """A new model with the same settings, which has learned nothing."""
        return ClassModel(self._config)

    def erase_categories(self, is_named: Callable[[NDArray[Any]], Mask]) -> None:
        """Erase the named categories and their parts, which then score like values never seen."""
        self._frozen = None
        self.fields.erase(lambda tokens: is_named(tokens) | is_named(tokens | np.uint64(PART_OF_A_VALUE)))

    def erase_numbers(self, is_named: Callable[[Keys, NDArray[np.float32]], Mask]) -> None:
        """Blank the named values of fields in the recent lessons that it keeps."""
        self._frozen, table = None, self.recent_numbers
        if table.size:
            named = is_named(self.columns.keys[self.columns.dense[: table.shape[1]]], table)
            self.recent_numbers = np.where(named, np.float32(np.nan), table)
            self.numbers.blank(named)

    def snapshot(self) -> Snapshot:
        vectors = [[*key, voter.snapshot()] for key, voter in self.vectors.items()]
        return super().snapshot() | {"vectors": vectors}

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self._frozen, self.vectors = None, {}
        for field, length, saved in state["vectors"]:
            self.vectors[field, length] = PointVoter()
            self.vectors[field, length].restore(saved)

    def _apply(self, lessons: Lessons) -> None:
        """Learn one batch. The blend and the drift detector take the votes from before it."""
        votes, shares, version = self.frozen().votes(lessons.features), self.census.shares, self.version
        self._frozen = None
        rows, targets = self.census.learn(lessons)
        if not len(rows):
            return
        features = lessons.features if len(rows) == len(lessons) else lessons.features.take(rows)
        if len(shares) > 1 and len(known := np.flatnonzero(targets.columns < len(shares))):
            self._judge(votes[:, rows[known]], shares, targets.take(known))
        self._teach_voters(features, targets, padded(votes[:, rows], len(votes), len(rows), targets.classes))
        if self.version // _DECAY_EVERY > version // _DECAY_EVERY:
            half_life = HALF_LIFE + HALF_LIFE_A_CLASS * targets.classes
            self._forget(np.full(targets.classes, 0.5 ** (_DECAY_EVERY / half_life)))

    def _judge(self, votes: Floats, shares: Floats, targets: Targets) -> None:
        """Hold the votes against the answers: look for drift, and fit the blend."""
        drifted = self.drift_detector.update(self.blend.probabilities(votes, shares), shares, targets)
        self.blend.learn(votes, shares, targets)
        self.drifts += int(drifted.any())
        if drifted.any() and self._config.model.adapt_to_drift:
            self._forget(np.where(drifted, KEPT_ON_DRIFT, 1.0))
            self.blend.on_drift()

    def _teach_voters(self, features: Features, targets: Targets, votes: Floats) -> None:
        self.columns.learn(numbers_of(features), lambda: features.history.keys)
        inputs = inputs_of(features, self.columns, self.words)
        self.words.learn(inputs.words, targets, votes[WORDS])
        self.fields.learn(inputs.fields, targets, votes[FIELDS])
        if len(rows := with_numbers(inputs.numbers)):
            self.numbers.learn(inputs.numbers[rows], targets.take(rows))
            table = self.columns.table(*numbers_of(features))[np.ix_(rows, self.columns.dense)]
            self.recent_numbers = np.vstack([widened(self.recent_numbers, table.shape[1]), table])[-WINDOW:]
        for key in self.vector_finder.new_vectors(inputs.vectors, self.vectors):
            self.vectors[key] = PointVoter()
        for key, rows, vectors in vectors_in(inputs.vectors, self.vectors):
            self.vectors[key].learn(vectors, targets.take(rows))

    def _forget(self, kept: Floats) -> None:
        self.census.forget(kept)
        self.words.forget(kept)
        self.fields.forget(kept)
        for voter in (self.numbers, *self.vectors.values()):
            voter.forget(kept)
