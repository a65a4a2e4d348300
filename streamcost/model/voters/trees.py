"""The tree voter: small LightGBM models, refitted in turn on a sliding window of lessons."""

import importlib
import math
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.errors import StreamcostError
from streamcost.events.features import Floats
from streamcost.model.balance import Balance
from streamcost.model.columns import widened
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot
from streamcost.model.view import View
from streamcost.model.voters.base import Voter
from streamcost.model.voters.forest import MAX_LEAVES, Forest

MODELS = 2
"""The vote is the mean of this many latest fits."""
TREES = (50, 100)
TREES_AT_LESSONS = (0, 1_500)
"""The number of trees grows linearly over this range of lessons of the scarcer class."""
PARAMETERS: dict[str, Any] = {
    "objective": "binary",
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.1,
    "lambda_l2": 5.0,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.8,
    "bin_construct_sample_cnt": 3_000,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
WINDOW = 10_000
"""The lessons kept of each class; fewer where they would exceed `_WINDOW_CELLS` values."""
RECENCY = 2.0
"""The log of how much more the newest lesson of the window weighs than the oldest."""
GROWTH = 0.3
"""A refit starts once the scarcer class has grown by this share, or the other by twice that."""
FADE = 0.05
"""When drift is detected, the weights of older lessons are multiplied by this."""

_MAX_INTERVAL = 5_000
"""The most lessons of the scarcer class between two refits."""
_MIN_COMMON_INTERVAL = 200
"""The fewest new lessons of the commoner class that start a refit."""
_WINDOW_CELLS = 1_500_000
_MAX_BLOCKS = 64
"""A window is a list of blocks, which are merged and trimmed once there are more than this."""
_MIN_BINS, _MAX_BINS = 48, 255
_LESSONS_PER_BIN = 5
_MAX_CLASS_RATIO = 40
"""Lessons of the commoner class for each of the scarcer, beyond which a fit only takes longer."""
_MIN_CLASS_LIMIT = 2_000
"""That ratio never cuts a class to fewer lessons than this."""
_MIN_LESSONS = 5
"""A fit needs this many lessons of each class."""
_DETECTION_DELAY = 20
"""About how many lessons of a class it takes to detect a drift. These keep their weight."""
_ROWS_FITTED_PER_LESSON = 20
"""A refit takes effect one lesson later for this many rows, which leaves it time to run in the background."""

Rows = NDArray[np.float32]
"""For each lesson its weight, then its columns. Part of the state format."""


class TreeVoter(Voter):
    """Gradient-boosted trees, refitted in the background.

    A refit is a pure function of a copy of the window, and takes effect a set number of lessons later, so
    results do not depend on how long it runs. `job` holds the inputs of the pending refit, so that a restart
    can run it again. `started_at` is the value of `seen` when the last one started.
    """

    SAVED = ("windows", "models", "seen", "started_at", "job", "refits")

    def __init__(self, balance: Balance, executor: Executor, seed: int) -> None:
        self._balance, self._executor, self._seed = balance, executor, seed
        self._forests: list[Forest] = []
        self._result: Future[tuple[Snapshot, Forest]] | None = None
        self.windows: list[list[Rows]] = [[], []]
        self.models: list[Snapshot] = []
        self.seen = np.zeros(2, np.int64)
        """Lessons of each class since the start, or since the last drift."""
        self.started_at = np.zeros(2, np.int64)
        self.job: Snapshot | None = None
        self.refits = 0

    def learn(self, view: View, lessons: Lessons) -> None:
        if not view.raw.size:
            return
        rows = np.column_stack([lessons.weights.astype(np.float32), view.raw])
        for label, window in enumerate(self.windows):
            window.append(rows[lessons.labels == label])
            if len(window) > _MAX_BLOCKS:
                window[:] = [_merged(window)]
        self.seen = self.seen + np.bincount(lessons.labels, minlength=2)

        if self.job and self._result and self._balance.lessons.sum() >= self.job["due"]:
            model, forest = self._result.result()
            self.models = [*self.models, model][-MODELS:]
            self._forests = [*self._forests, forest][-MODELS:]
            self.job = self._result = None
        if self.job is None and self._refit_is_due():
            self._start_refit()

    def vote(self, view: View) -> Floats | None:
        if not self.models:
            return None
        votes = np.zeros(len(view))
        for model, forest in zip(self.models, self._forests, strict=True):
            votes += forest.scores(view.raw) + model["offset"]
        return votes / len(self.models)

    def on_drift(self) -> None:
        """Down-weight the older lessons, and refit as often as at the start of a stream."""
        for window in filter(None, self.windows):
            window[:] = [_merged(window)]
            window[0][:-_DETECTION_DELAY, 0] *= FADE
        self.seen = np.minimum(self.seen, _DETECTION_DELAY)
        self.started_at = np.zeros(2, np.int64)

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self._forests = [Forest(model["trees"]) for model in self.models]
        if self.job:
            self._result = self._executor.submit(_fit, self.job)

    def _refit_is_due(self) -> bool:
        new = self.seen - self.started_at
        interval = (GROWTH * self.started_at).clip(_MIN_LESSONS, _MAX_INTERVAL)
        scarcer = int(self.seen.argmin())
        return bool(
            new[scarcer] >= interval[scarcer]
            or new[1 - scarcer] >= max(2 * interval[1 - scarcer], _MIN_COMMON_INTERVAL)
        )

    def _start_refit(self) -> None:
        self.started_at = self.seen
        classes = [_merged(window) for window in self.windows]
        self.windows = [[rows] for rows in classes]
        classes = [
            rows[-max(_MIN_CLASS_LIMIT, _MAX_CLASS_RATIO * min(map(len, classes))) :] for rows in classes
        ]
        if min(map(len, classes)) < _MIN_LESSONS or not _varies(np.concatenate(classes)[:, 1:]):
            return
        self.refits += 1
        size = min(sum(map(len, classes)), int(self.seen.sum()))
        self.job = {
            "classes": classes,
            "usual_weights": self._balance.mean_weights,
            "log_odds": self._balance.log_odds,
            "seed": (self._seed + self.refits) % 2**31,
            "due": int(self._balance.lessons.sum()) + size // _ROWS_FITTED_PER_LESSON,
        }
        self._result = self._executor.submit(_fit, self.job)


def load_lightgbm() -> Any:
    """Import LightGBM on demand: it takes up to a second, and a stream of plain text never needs it."""
    try:
        return importlib.import_module("lightgbm")
    except OSError as error:
        raise StreamcostError(
            f"LightGBM cannot load ({error}); install OpenMP (libgomp1 on Debian, libomp with Homebrew), "
            'or leave "trees" out of model.voters'
        ) from error


def _merged(window: list[Rows]) -> Rows:
    """A copy of the window's latest lessons, as one block."""
    width = window[-1].shape[1]
    rows = np.concatenate([widened(block, width) for block in window])
    return rows[-min(WINDOW, _WINDOW_CELLS // width) :].copy()


def _varies(table: Rows) -> bool:
    """Whether any two rows differ. On plain text none do: the only columns are its constant costs."""
    return not np.array_equal(table[1:], table[:-1], equal_nan=True)


def _fit(job: Snapshot) -> tuple[Snapshot, Forest]:
    lightgbm = load_lightgbm()
    classes = job["classes"]
    weights = [
        rows[:, 0] / usual * np.exp(RECENCY * np.linspace(-0.5, 0.5, len(rows)))
        for rows, usual in zip(classes, job["usual_weights"], strict=True)
    ]
    table, labels = np.concatenate(classes)[:, 1:], np.repeat([0, 1], list(map(len, classes)))
    # The scarcer class limits how complex a model can be without overfitting.
    size = min(map(len, classes))
    bins = min(max(size // _LESSONS_PER_BIN, _MIN_BINS), _MAX_BINS)
    parameters = PARAMETERS | {"seed": job["seed"], "max_bin": bins}
    data = lightgbm.Dataset(table, labels, weight=np.concatenate(weights), params=parameters)
    rounds = int(np.interp(size, TREES_AT_LESSONS, TREES))
    trees = lightgbm.train(parameters, data, rounds, keep_training_booster=True).model_to_string()
    # The trees learn the window's base rate; the offset corrects it to the stream's.
    offset = job["log_odds"] - math.log(weights[1].sum() / weights[0].sum())
    return {"trees": trees, "offset": offset}, Forest(trees)
