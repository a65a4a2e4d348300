"""The three votes on sparse tokens: naive Bayes at two smoothings, and a softmax regression."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from streamcost.events.features import Bag, Floats, Indices, Keys, Mask
from streamcost.model.classes.table import Cells, Floats32, TokenTable
from streamcost.model.classes.targets import Targets, padded
from streamcost.model.saved import Saved

SMOOTHINGS = (0.03, 0.5)
"""The masses that naive Bayes adds to every cell, where an event's tokens have unit norm.

With a vote for each, the blend learns how far to trust rare tokens against common ones."""
VOTES = len(SMOOTHINGS) + 1
RATE, RATE_DELAY = 20.0, 4.0
"""The regression's learning rate for a token that n lessons have had is RATE / sqrt(RATE_DELAY + n)."""
LEAST_RESIDUAL = 0.1
"""A class whose probability is off by less learns nothing from a lesson, which keeps the table sparse."""


class TokenVoter(Saved):
    """Scores each class from an event's tokens in ways that are all linear in them.

    Naive Bayes learns much from a class's first lessons, and the regression learns what tells similar
    classes apart. `counts` holds the number of lessons with each token, by its hash, and `lessons` the
    number of all. `totals` holds each class's mass.

    As in costing, it takes the gate's sample as it is. Weights would add more variance than they remove bias,
    and the blend, which has them, corrects that.
    """

    SAVED = ("table", "counts", "lessons", "totals")

    def __init__(self, slots: int) -> None:
        self.table = TokenTable()
        self.counts = np.zeros(slots, np.float32)
        self.lessons, self.totals = 0.0, np.empty(0)

    def tf_idf(self, tokens: Bag) -> Bag:
        """The tokens with their values raised by their rarity."""
        rarity = np.log((self.lessons + 2) / (self.counts[self._slots(tokens.keys)] + 1))
        return tokens.with_values(tokens.values * (1 + np.maximum(rarity, 0)))

    def votes(self, tokens: Bag) -> Floats:
        """The votes of naive Bayes and of the regression, indexed by vote, event and class."""
        if not len(tokens.keys):
            return np.zeros((VOTES, len(tokens), len(self.totals)))
        distinct, matrix = _compact(tokens)
        return np.array([matrix @ each for each in self._coefficients(distinct)], float)

    def effects(self, tokens: Bag, shares: Floats, contrasts: Floats) -> Floats:
        """What each entry adds to the votes in these `shares`, summed by its event's `contrasts`."""
        if not len(tokens.keys):
            return np.empty(0)
        distinct, matrix = _compact(tokens)
        pairs = zip(shares.astype(np.float32), self._coefficients(distinct), strict=True)
        blended = np.asarray(sum(share * coefficients for share, coefficients in pairs))
        terms = blended[matrix.indices] * contrasts.astype(np.float32)[tokens.rows]
        return np.asarray(matrix.data * terms.sum(axis=1), float)

    def learn(self, tokens: Bag, targets: Targets, votes: Floats) -> None:
        """Learn a batch, on which it has cast these `votes`."""
        self.totals = padded(self.totals, targets.classes)
        if not len(tokens.keys):
            return
        distinct, matrix = _compact(tokens)
        slots = self._slots(distinct)
        np.add.at(self.counts, slots, np.bincount(matrix.indices).astype(np.float32))
        self.lessons += len(tokens)
        self.totals = self.totals + tokens.sums(tokens.values) @ targets.one_hot

        residuals = targets.one_hot - softmax(votes[-1], axis=1)
        residuals[abs(residuals) < LEAST_RESIDUAL] = 0
        # As the real and the imaginary part, masses and gradients come out in the same cells.
        both = matrix.T.tocsr() @ csr_array(targets.one_hot + 1j * residuals)
        both.sort_indices()
        rows = np.arange(len(distinct)).repeat(np.diff(both.indptr))
        rates = RATE / np.sqrt(RATE_DELAY + self.counts[slots])
        self.table.add(Cells.of(distinct[rows], both.indices, both.data.real, rates[rows] * both.data.imag))

    def forget(self, kept: Floats) -> None:
        """Keep only this share of what is known about each class."""
        if not self.totals.any():
            return
        kept = kept[: len(self.totals)]
        overall = float(kept @ self.totals / self.totals.sum())
        self.table.scale(kept)
        self.totals, self.lessons = self.totals * kept, self.lessons * overall
        self.counts *= overall

    def erase(self, is_named: Callable[[Keys], Mask]) -> None:
        slots = self._slots(self.table.erase(is_named))
        self.counts[slots] = 0

    def _coefficients(self, tokens: Keys) -> Iterator[Floats32]:
        """For each vote, a table of tokens by classes. Naive Bayes compares a mass with that of chance."""
        masses, weights = self.table.rows(tokens, len(self.totals))
        shares = ((self.totals + 1) / (self.totals + 1).sum()).astype(np.float32)
        expected = masses.sum(axis=1, keepdims=True) * shares
        for smoothing in SMOOTHINGS:
            ratios = masses + smoothing
            ratios /= expected + smoothing
            yield np.log(ratios, out=ratios)
        yield weights

    def _slots(self, tokens: Keys) -> Indices:
        return (tokens % len(self.counts)).astype(np.int64)


def of_unit_norm(tokens: Bag) -> Bag:
    return tokens.with_values(tokens.values / np.sqrt(tokens.sums(tokens.values**2))[tokens.rows])


def _compact(tokens: Bag) -> tuple[Keys, csr_array]:
    """The distinct tokens, and a matrix with a row for each event and a column for each of those."""
    distinct, columns = np.unique(tokens.keys, return_inverse=True)
    entries = tokens.values.astype(np.float32), columns, tokens.offsets
    return distinct, csr_array(entries, shape=(len(tokens), len(distinct)))
