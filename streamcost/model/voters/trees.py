"""A few small boosted-tree models, refitted in turn on a window of lessons."""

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
TREES = (50, 100)
"""From no lessons of the scarcer class, to 1,500 or more."""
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
"""In lessons of each class; fewer where they have many columns."""
RECENCY = 2.0
"""The log of how much more the newest lesson of the window weighs than the oldest."""
GROWTH = 0.3
"""A refit starts once the scarcer class has grown by this share, or the other by twice that."""
FADE = 0.05
"""What is left of the weight of the lessons from before a drift."""

_LONGEST_PAUSE = 5_000
_WINDOW_CELLS = 1_500_000
_FEWEST_BINS = 48
_PLENTY = 40
"""Lessons of the commoner class for each of the scarcer, beyond which a fit only takes longer."""
_FIRST_FIT = 5
_SINCE_DRIFT = 20
"""About how many lessons of a class it takes to notice a drift."""

Rows = NDArray[np.float32]
"""For each lesson its weight, then its columns."""


class TreeVoter(Voter):
    """A refit is a pure job on a frozen window, and takes effect a set number of lessons later."""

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
            if len(window) > 64:
                window[:] = [_frozen(window)]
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
        """The past stays as faint evidence, and refits come as often as on a young stream."""
        for window in filter(None, self.windows):
            window[:] = [_frozen(window)]
            window[0][:-_SINCE_DRIFT, 0] *= FADE
        self.seen = np.minimum(self.seen, _SINCE_DRIFT)
        self.started_at = np.zeros(2, np.int64)

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self._forests = [Forest(model["trees"]) for model in self.models]
        if self.job:
            self._result = self._executor.submit(_fit, self.job)

    def _refit_is_due(self) -> bool:
        new, pause = self.seen - self.started_at, (GROWTH * self.started_at).clip(_FIRST_FIT, _LONGEST_PAUSE)
        scarcer = int(self.seen.argmin())
        return bool(new[scarcer] >= pause[scarcer] or new[1 - scarcer] >= max(2 * pause[1 - scarcer], 200))

    def _start_refit(self) -> None:
        self.started_at = self.seen
        classes = [_frozen(window) for window in self.windows]
        self.windows = [[rows] for rows in classes]
        classes = [rows[-max(2_000, _PLENTY * min(map(len, classes))) :] for rows in classes]
        if min(map(len, classes)) < _FIRST_FIT or not _varies(np.concatenate(classes)[:, 1:]):
            return
        self.refits += 1
        size = min(sum(map(len, classes)), int(self.seen.sum()))
        self.job = {
            "classes": classes,
            "usual_weights": self._balance.mean_weights,
            "log_odds": self._balance.log_odds,
            "seed": (self._seed + self.refits) % 2**31,
            "due": int(self._balance.lessons.sum()) + size // 20,  # Time enough to fit beside the stream.
        }
        self._result = self._executor.submit(_fit, self.job)


def load_lightgbm() -> Any:
    """It takes up to a second to load, and a stream of plain text never needs it."""
    try:
        return importlib.import_module("lightgbm")
    except OSError as error:
        raise StreamcostError(
            f"LightGBM cannot load ({error}); install OpenMP (libgomp1 on Debian, libomp with Homebrew), "
            'or leave "trees" out of model.voters'
        ) from error


def _frozen(window: list[Rows]) -> Rows:
    width = window[-1].shape[1]
    rows = np.concatenate([widened(block, width) for block in window])
    return rows[-min(WINDOW, _WINDOW_CELLS // width) :].copy()


def _varies(table: Rows) -> bool:
    """False on plain text, whose only columns are its constant costs."""
    return not np.array_equal(table[1:], table[:-1], equal_nan=True)


def _fit(job: Snapshot) -> tuple[Snapshot, Forest]:
    lightgbm = load_lightgbm()
    classes = job["classes"]
    weights = [
        rows[:, 0] / usual * np.exp(RECENCY * np.linspace(-0.5, 0.5, len(rows)))
        for rows, usual in zip(classes, job["usual_weights"], strict=True)
    ]
    table, labels = np.concatenate(classes)[:, 1:], np.repeat([0, 1], list(map(len, classes)))
    # The scarcer class sets how fine a model the window can bear.
    size = min(map(len, classes))
    parameters = PARAMETERS | {"seed": job["seed"], "max_bin": min(max(size // 5, _FEWEST_BINS), 255)}
    data = lightgbm.Dataset(table, labels, weight=np.concatenate(weights), params=parameters)
    rounds = int(np.interp(size, (0, 1_500), TREES))
    trees = lightgbm.train(parameters, data, rounds, keep_training_booster=True).model_to_string()
    # The trees learn the odds within the window; the offset turns those into the stream's.
    offset = job["log_odds"] - math.log(weights[1].sum() / weights[0].sum())
    return {"trees": trees, "offset": offset}, Forest(trees)
