"""The frozen model for many classes: all that scoring reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamcost.events.features import Bag, Features, Floats, Indices, Keys, Mask
from streamcost.model.classes.blend import ClassBlend
from streamcost.model.classes.census import Census, ClassKeys
from streamcost.model.classes.fields import field_tokens, numbers_of, word_tokens
from streamcost.model.classes.points import FrozenPointVoter
from streamcost.model.classes.tokens import TokenVoter, of_unit_norm
from streamcost.model.columns import Columns
from streamcost.model.vector_fields import VectorKey, vectors_in

CENSUS, WORDS, FIELDS, NUMBERS, VECTORS = slice(3), slice(3, 6), slice(6, 9), slice(9, 11), slice(11, 13)
"""The places of each voter's votes. Part of the state format."""
VOTES = VECTORS.stop

_EVENTS_AT_ONCE, _CELLS_AT_ONCE = 128, 1_000_000
"""These bound the temporary tables: of events by neighbours, and of entries by classes."""


class Inputs(NamedTuple):
    """A batch of events in the forms that the voters take."""

    words: Bag
    fields: Bag
    field_keys: Keys
    """The field of each entry of `fields`."""
    numbers: Floats
    """The dense columns, NaN where missing."""
    vectors: Bag


class Effects(NamedTuple):
    """What the parts of each event added to the log-odds of one class. Each value is such an amount."""

    words: Bag
    """By the key of a word or a pair."""
    fields: Bag
    """By the key of a field. One field may have several entries."""
    vectors: Bag


def inputs_of(features: Features, columns: Columns, words: TokenVoter) -> Inputs:
    axes = columns.axes(columns.table(*numbers_of(features)))
    tokens, field_keys = field_tokens(features, columns, axes)
    weighted = of_unit_norm(words.tf_idf(word_tokens(features.words)))
    return Inputs(
        weighted, of_unit_norm(tokens), field_keys, axes.take(columns.dense, axis=1), features.vectors
    )


@dataclass(frozen=True)
class FrozenClassModel:
    """A `ClassModel` as it stood at one version. It holds until that learns more."""

    census: Census
    columns: Columns
    words: TokenVoter
    fields: TokenVoter
    numbers: FrozenPointVoter | None
    vectors: Mapping[VectorKey, FrozenPointVoter]
    """A voter for each vector, by its field's key and its length."""
    blend: ClassBlend

    @property
    def version(self) -> int:
        """The number of lessons that had been applied."""
        return self.census.version

    @property
    def names(self) -> tuple[str, ...]:
        """The classes learned so far, in order of first appearance."""
        return tuple(self.census.names)

    @property
    def keys(self) -> ClassKeys:
        return self.census.keys

    def chances(self, keys: ClassKeys, importances: Floats, were_right: Mask) -> Floats:
        """The probability that each newly labelled event becomes a lesson."""
        return self.census.chances(keys, importances, were_right)

    def probabilities(self, features: Features) -> Floats:
        """A row for each event and a column for each of `names`. No row depends on the others."""
        probabilities = np.empty((len(features.words), len(self.keys)))
        for rows, inputs in self._pieces(features):
            probabilities[rows] = self.blend.probabilities(self._votes(inputs), self.census.shares)
        return probabilities

    def votes(self, features: Features) -> Floats:
        """Indexed by vote, event and class. A voter that cannot vote gives zeros."""
        votes = np.empty((VOTES, len(features.words), len(self.keys)))
        for rows, inputs in self._pieces(features):
            votes[:, rows] = self._votes(inputs)
        return votes

    def effects(self, features: Features, columns: Indices) -> Effects:
        """Split each event's log-odds of the class in its column, against its rivals, among its parts.

        It needs two classes or more.
        """
        pieces = [self._effects(inputs, columns[rows]) for rows, inputs in self._pieces(features)]
        return Effects(*map(Bag.concatenate, zip(*pieces, strict=True)))

    def _pieces(self, features: Features) -> Iterator[tuple[slice, Inputs]]:
        if not len(self.keys):
            return
        bags = features.words, features.categories, features.parts, *numbers_of(features)
        entries = np.sum([bag.offsets for bag in bags], axis=0)
        start, count = 0, len(features.words)
        while start < count:
            fitting = np.searchsorted(entries, entries[start] + _CELLS_AT_ONCE // len(self.keys), "right") - 1
            rows = slice(start, min(max(int(fitting), start + 1), start + _EVENTS_AT_ONCE))
            yield rows, inputs_of(features.take(rows), self.columns, self.words)
            start = rows.stop

    def _votes(self, inputs: Inputs) -> Floats:
        votes = np.zeros((VOTES, len(inputs.words), len(self.keys)))
        votes[CENSUS] = self.census.votes[:, None]
        votes[WORDS], votes[FIELDS] = self.words.votes(inputs.words), self.fields.votes(inputs.fields)
        if self.numbers and len(rows := with_numbers(inputs.numbers)):
            votes[NUMBERS, rows] = self.numbers.votes(inputs.numbers[rows])
        for key, rows, vectors in vectors_in(inputs.vectors, self.vectors):
            votes[VECTORS, rows] += self.vectors[key].votes(vectors)
        return votes

    def _effects(self, inputs: Inputs, columns: Indices) -> Effects:
        weights, votes, count = self.blend.weights, self._votes(inputs), len(columns)
        contrasts = _contrasts(self.blend.probabilities(votes, self.census.shares), columns)
        of_votes = weights[:, None] * (votes * contrasts).sum(axis=2)
        words = inputs.words.with_values(self.words.effects(inputs.words, weights[WORDS], contrasts))
        of_tokens = self.fields.effects(inputs.fields, weights[FIELDS], contrasts)
        fields = [Bag(inputs.fields.offsets, inputs.field_keys, of_tokens)]
        if self.numbers:
            shares = self.numbers.column_shares(inputs.numbers, columns, rivals=contrasts.argmin(axis=1))
            amounts = shares * of_votes[NUMBERS].sum(axis=0)[:, None]
            fields.append(Bag.of_table(self.columns.keys[self.columns.dense], amounts))
        vectors = [Bag.empty(count, float)]
        for key, rows, points in vectors_in(inputs.vectors, self.vectors):
            own = votes[VECTORS, rows] if len(self.vectors) == 1 else self.vectors[key].votes(points)
            amounts = (weights[VECTORS, None] * (own * contrasts[rows]).sum(axis=2)).sum(axis=0)
            vectors.append(Bag.of_rows(count, rows, np.full(len(rows), key[0], np.uint32), amounts))
        return Effects(words, Bag.side_by_side(*fields), Bag.side_by_side(*vectors))


def with_numbers(numbers: Floats) -> Indices:
    """The rows that have any number."""
    return np.flatnonzero(~np.isnan(numbers).all(axis=1))


def _contrasts(probabilities: Floats, columns: Indices) -> Floats:
    """The gradient of each column's log-odds by the scores: 1 for itself, and minus each rival's share."""
    is_own = columns[:, None] == np.arange(probabilities.shape[1])
    rivals = np.where(is_own, 0.0, probabilities)
    return np.asarray(is_own - rivals / rivals.sum(axis=1, keepdims=True))
