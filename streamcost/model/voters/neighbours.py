"""Nearest neighbours, for streams in which events come as near copies of each other.

An applicant tries again with a few figures changed, or a ring reuses one template. Small trees need many
examples to carve out each such cluster, where the nearest lesson of each class needs one. That takes time,
and tells nothing on most streams. So it joins the trees' vote only while it proves itself on later lessons.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats
from streamcost.model.regression import DenseRegression, Logistic
from streamcost.model.voters.window import Rows

_LEVELS = 32
"""A value counts by its rank among so many quantiles. Part of the state format, like the next two."""
_FAR = 8
"""The most that one column adds to a distance, since a near copy may differ wholly in a few."""
_BLANK = -_FAR
_ROWS_FOR_QUANTILES, _MOST_TESTED, _CELLS_KEPT = 500, 120, 100_000
"""The limits on each class, which bound the time that a test or an event takes."""
_EVENTS_AT_ONCE = 8
_LEAST_GAIN, _LEAST_SHARE = 6.0, 0.2
"""The log loss that the neighbours must save: far beyond chance, and as a share of what the trees leave."""
_PRIOR_VARIANCE = 25.0

Ranks = NDArray[np.int8]


class Neighbours(NamedTuple):
    """The latest lessons, and how to blend them with the trees. The names are part of the state format."""

    edges: Rows
    """The quantiles, by level and then column."""
    classes: list[Ranks]
    """The lessons of each class, by column and then lesson."""
    weights: Floats

    def refine(self, log_odds: Floats, table: Rows) -> Floats:
        """Correct the trees' log-odds for these rows."""
        intercept, of_trees, of_margins = self.weights
        return np.asarray(intercept + of_trees * log_odds + of_margins * self.margins(table))

    def margins(self, table: Rows) -> Floats:
        """For each row, the log of how much nearer it is to a positive than to a negative."""
        ranks, nearest = _ranks(table, self.edges)[:, :, None], np.empty((2, len(table)))
        for start in range(0, len(table), _EVENTS_AT_ONCE):
            some = slice(start, start + _EVENTS_AT_ONCE)
            for label, kept in enumerate(self.classes):
                gaps = np.minimum(abs(ranks[some] - kept), np.full(kept.shape[1], _FAR, np.int8))
                nearest[label, some] = gaps.sum(axis=1, dtype=np.uint16).min(axis=1)
        return np.asarray(np.log((nearest[0] + _FAR) / (nearest[1] + _FAR)))


def neighbours_worth_having(classes: list[Rows], unseen_log_odds: list[Floats]) -> Neighbours | None:
    """The neighbours for a window's lessons; None if they add too little to the trees.

    `unseen_log_odds` are from the last fit, for the last lessons of each class, which it has not seen.
    """
    counts = list(map(len, unseen_log_odds))
    if not all(0 < count < len(rows) for rows, count in zip(classes, counts, strict=True)):
        return None
    tested = [rows[-min(count, _MOST_TESTED) :] for rows, count in zip(classes, counts, strict=True)]
    log_odds = np.concatenate([each[-_MOST_TESTED:] for each in unseen_log_odds])
    # The classes weigh as they do in a fit of the trees, and no lesson counts as more than one observation.
    weights = [some[:, 0] / some[:, 0].sum() * len(rows) for some, rows in zip(tested, classes, strict=True)]
    labels, scale = np.repeat([False, True], list(map(len, tested))), max(each.mean() for each in weights)
    likelihood = Logistic(labels, np.concatenate(weights) / scale)

    def fitted(*columns: Floats) -> tuple[float, Floats]:
        regression, inputs = DenseRegression(_PRIOR_VARIANCE, _PRIOR_VARIANCE), np.column_stack(columns)
        regression.learn(inputs, 0.0, likelihood)
        return likelihood(regression.scores(inputs)).loss, regression.weights

    alone, _ = fitted(log_odds)
    if alone < 2 * _LEAST_GAIN:  # The trees leave too little to prove anything on, so the work is spared.
        return None
    edges = _quantiles(np.concatenate([rows[-_ROWS_FOR_QUANTILES:, 1:] for rows in classes]))

    def latest(rows: Rows) -> Ranks:
        return _ranks(rows[-(_CELLS_KEPT // rows.shape[1]) :, 1:], edges).T.copy()

    seen = [latest(rows[:-count]) for rows, count in zip(classes, counts, strict=True)]
    together, blend = fitted(
        log_odds, Neighbours(edges, seen, np.zeros(3)).margins(np.concatenate(tested)[:, 1:])
    )
    # A late report has a twin among the negatives, from its time of silence. No new event has one.
    is_worth_it = blend[-1] > 0 and alone - together >= max(_LEAST_GAIN, _LEAST_SHARE * alone)
    return Neighbours(edges, list(map(latest, classes)), blend) if is_worth_it else None


def _quantiles(table: Rows) -> Rows:
    """The edges between the levels, by level and then column. A column with no values gets NaN."""
    known = np.count_nonzero(~np.isnan(table), axis=0)
    return np.take_along_axis(
        np.sort(table, axis=0), np.arange(1, _LEVELS)[:, None] * known // _LEVELS, axis=0
    )


def _ranks(table: Rows, edges: Rows) -> Ranks:
    table = table[:, : edges.shape[1]]
    ranks = np.where(np.isnan(table), _BLANK, 0).astype(np.int8)
    for edge in edges:
        ranks += table > edge
    return ranks
