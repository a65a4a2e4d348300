"""The tree voter: small LightGBM models, refitted in turn on a sliding window of lessons."""

import importlib
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from streamcost.errors import StreamcostError
from streamcost.events.features import Floats
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot
from streamcost.model.view import View
from streamcost.model.voters.base import FrozenVoter, Voter, VoterContext
from streamcost.model.voters.forest import MAX_LEAVES, Forest, Tree, trees_of
from streamcost.model.voters.neighbours import Neighbours, neighbours_worth_having
from streamcost.model.voters.window import DETECTION_DELAY, Rows, Window

MODELS = 2
"""The vote is the mean of this many latest fits."""
FEWEST_TREES, FIRST_TREES, MOST_TREES = 25, 50, 150
SPARE_TREES = 1.5
"""A fit grows this many times the trees that vote, so that the next can tell whether more would do better."""
PAST_THE_BEST = 1.5
"""The multiple of the best count of trees that is aimed for.

The ranking goes on improving for a while after the log loss has stopped, and the blend recalibrates.
"""
PARAMETERS: dict[str, Any] = {
    "objective": "binary",
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.2,
    "lambda_l2": 5.0,
    "min_data_in_leaf": 10,
    "bin_construct_sample_cnt": 3_000,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "enable_bundle": False,
    "verbosity": -1,
}

GROWTH = 0.3
"""A refit starts once the scarcer class has grown by this share, or the other by twice that."""

_PLENTY, _MOST_PATIENCE = 1_000, 2
"""Beyond so many of the scarcer class, a fit costs more and adds less, so that share grows to twofold."""
_MAX_INTERVAL = 5_000
"""The most lessons of the scarcer class between two refits."""
_MIN_COMMON_INTERVAL = 200
"""The fewest new lessons of the commoner class that start a refit."""
_MIN_BINS, _MAX_BINS = 48, 255
_LESSONS_PER_BIN = 5
_COLUMN_SHARE, _MOST_COLUMNS, _MOST_BINS_IN_ALL = 0.5, 48, 8_192
"""A tree sees this share of the columns. A wide table's are much alike, so fewer and coarser ones do."""
_MIN_LESSONS = 5
"""A fit needs this many lessons of each class."""
_ROWS_FITTED_PER_LESSON = 20
"""A refit takes effect one lesson later for this many rows, which leaves it time to run in the background."""


class TreeVoter(Voter):
    """Gradient-boosted trees, refitted in the background.

    A refit is a pure function of a copy of the window, and takes effect a set number of lessons later, so
    results do not depend on how long it runs. `job` holds the inputs of the pending refit, so that a restart
    can run it again. `started_at` is the value of `seen` when the last one started.
    """

    SAVED = ("window", "models", "seen", "started_at", "job", "refits")

    def __init__(self, context: VoterContext) -> None:
        self._balance, self._executor, self._seed = context.balance, context.executor, context.config.seed
        if not context.config.event.text:
            load_lightgbm()  # The import is slow, and would otherwise delay the first events.
        self._trees: list[list[Tree]] = []
        self._forest: Forest | None = None
        """The voting trees of all `models`."""
        self._result: Future[tuple[Snapshot, list[Tree]]] | None = None
        self.window = Window(self._seed)
        self.models: list[Snapshot] = []
        self.seen = np.zeros(2, np.int64)
        """Lessons of each class since the start, or since the last drift."""
        self.started_at = np.zeros(2, np.int64)
        self.job: Snapshot | None = None
        self.refits = 0

    def learn(self, view: View, lessons: Lessons) -> None:
        if not view.raw.size:
            return
        self.window.add(view.raw, lessons)
        self.seen = self.seen + np.bincount(lessons.labels, minlength=2)

        if self.job and self._result and self._balance.lessons.sum() >= self.job["due"]:
            model, trees = self._result.result()
            self.models = [*self.models, model][-MODELS:]
            self._plant([*self._trees, trees][-MODELS:])
            self.job = self._result = None
        if self.job is None and self._refit_is_due():
            self._start_refit()

    def frozen(self) -> FrozenVoter | None:
        if self._forest is None:
            return None
        offsets, neighbours = [model["offset"] for model in self.models], self.models[-1].get("neighbours")
        return FrozenVoter(partial(_vote, self._forest, offsets, neighbours and Neighbours(**neighbours)))

    def on_drift(self) -> None:
        """Down-weight the older lessons, and refit as often as at the start of a stream."""
        self.window.fade()
        self.seen = np.minimum(self.seen, DETECTION_DELAY)
        self.started_at = np.zeros(2, np.int64)

    def edit_lessons(self, edit: Callable[[Rows], Rows]) -> None:
        """Change the columns of the kept lessons, in a pending refit too."""

        def edited(rows: Rows) -> Rows:
            return np.column_stack([rows[:, 0], edit(rows[:, 1:])])

        def with_edited_quantiles(model: Snapshot) -> Snapshot:
            kept = model.get("neighbours")
            return model | {"neighbours": kept and kept | {"edges": edit(kept["edges"])}}

        self.window.rows = [list(map(edited, blocks)) for blocks in self.window.rows]
        self.models = list(map(with_edited_quantiles, self.models))
        if self.job:
            self.job = self.job | {"classes": list(map(edited, self.job["classes"]))}
            self._result = self._executor.submit(_fit, self.job)

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self._plant([trees_of(model["trees"], model.get("voting")) for model in self.models])
        if self.job:
            self._result = self._executor.submit(_fit, self.job)

    def _plant(self, trees: list[list[Tree]]) -> None:
        self._trees, self._forest = trees, Forest(list(chain.from_iterable(trees))) if trees else None

    def _refit_is_due(self) -> bool:
        new = self.seen - self.started_at
        growth = GROWTH * min(max(self.started_at.min() / _PLENTY, 1), _MOST_PATIENCE)
        interval = (growth * self.started_at).clip(_MIN_LESSONS, _MAX_INTERVAL)
        scarcer = int(self.seen.argmin())
        return bool(
            new[scarcer] >= interval[scarcer]
            or new[1 - scarcer] >= max(2 * interval[1 - scarcer], _MIN_COMMON_INTERVAL)
        )

    def _start_refit(self) -> None:
        self.started_at = self.seen
        classes = self.window.sample()
        if min(map(len, classes)) < _MIN_LESSONS or not _varies(np.concatenate(classes)[:, 1:]):
            return
        self.refits += 1
        size = min(sum(map(len, classes)), int(self.seen.sum()))
        self.job = {
            "classes": classes,
            "last": self.models[-1] | {"neighbours": None} if self.models else None,
            "unseen": self.window.counts_since(self.models[-1].get("lessons", 0) if self.models else 0),
            "lessons": self.window.lessons,
            "seed": (self._seed + self.refits) % 2**31,
            "due": int(self._balance.lessons.sum()) + size // _ROWS_FITTED_PER_LESSON,
        }
        self._result = self._executor.submit(_fit, self.job)


def _vote(forest: Forest, offsets: list[float], neighbours: Neighbours | None, view: View) -> Floats:
    votes = (forest.scores(view.raw) + sum(offsets)) / len(offsets)
    return neighbours.refine(votes - offsets[-1], view.raw) + offsets[-1] if neighbours else votes


def load_lightgbm() -> Any:
    """Import LightGBM on demand: it takes up to a second, and a stream of plain text never needs it."""
    try:
        return importlib.import_module("lightgbm")
    except OSError as error:
        raise StreamcostError(
            f"LightGBM cannot load ({error}); install OpenMP (libgomp1 on Debian, libomp with Homebrew), "
            'or leave "trees" out of model.voters'
        ) from error


def _varies(table: Rows) -> bool:
    """Whether any two rows differ. On plain text none do: the only columns are its constant costs."""
    return not np.array_equal(table[1:], table[:-1], equal_nan=True)


def _fit(job: Snapshot) -> tuple[Snapshot, list[Tree]]:
    lightgbm = load_lightgbm()
    classes = job["classes"]
    weights = [rows[:, 0] / rows[:, 0].mean() for rows in classes]
    table, labels = np.concatenate(classes)[:, 1:], np.repeat([0, 1], list(map(len, classes)))
    # The scarcer class limits how complex a model can be without overfitting.
    size = min(map(len, classes))
    bins = min(max(min(size // _LESSONS_PER_BIN, _MOST_BINS_IN_ALL // table.shape[1]), _MIN_BINS), _MAX_BINS)
    parameters = PARAMETERS | {"seed": job["seed"], "max_bin": bins}
    parameters["feature_fraction"] = min(_COLUMN_SHARE, _MOST_COLUMNS / table.shape[1])
    data = lightgbm.Dataset(table, labels, weight=np.concatenate(weights), params=parameters)
    voting, neighbours = _judge_last_fit(job)
    rounds = min(int(SPARE_TREES * voting), MOST_TREES)
    trees = lightgbm.train(parameters, data, rounds, keep_training_booster=True).model_to_string()
    model = {"trees": trees, "voting": voting, "offset": _offset(classes), "lessons": job.get("lessons", 0)}
    return model | {"neighbours": neighbours and neighbours._asdict()}, trees_of(trees, voting)


def _offset(classes: list[Rows]) -> float:
    """The correction to a fit's log-odds for its weights, which average 1 in each class."""
    return math.log(classes[1][:, 0].mean() / classes[0][:, 0].mean())


def _judge_last_fit(job: Snapshot) -> tuple[int, Neighbours | None]:
    """The number of trees worth having, and the neighbours if they are.

    This is early stopping that holds nothing out: the last fit is judged on the lessons that came after it.
    A weak signal gets few trees, and a strong one many. A fit of format 1 does not say what it has seen.
    """
    if not (last := job.get("last")) or "voting" not in last:
        return FIRST_TREES, None
    forest, shift = Forest(trees_of(last["trees"])), last["offset"] - _offset(job["classes"])
    losses, votes = np.zeros(1), []
    for sign, rows, unseen in zip((1, -1), job["classes"], job["unseen"], strict=True):
        staged = forest.staged_scores(rows[-unseen:, 1:]) + shift if unseen else np.zeros((1, 0))
        losses = losses + np.logaddexp(0, sign * staged) @ (rows[len(rows) - unseen :, 0] / rows[:, 0].mean())
        votes.append(staged[: last["voting"]][-1])
    best = PAST_THE_BEST * (1 + int(losses.argmin()))
    # Half way, since one batch of lessons is a noisy judge.
    voting = int(np.clip(math.sqrt(best * last["voting"]), FEWEST_TREES, MOST_TREES))
    return voting, neighbours_worth_having(job["classes"], votes)
