"""Reasons for a flag, by ablation: score the event again without a field or word, and compare."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamcost.engine.decide.decision import Decider, Decisions
from streamcost.events.batch import Batch
from streamcost.events.extract import texts_of
from streamcost.events.features import Features, Floats, Indices
from streamcost.events.records import Cause
from streamcost.events.text import tokenize
from streamcost.model.model import Model

_NUMBERS = _CATEGORIES = 12
"""How many of an event's most promising fields of each kind are tried."""
_SPARE_WORDS = 1
"""How many more words are tried than reasons are wanted."""
_SMALLEST_EFFECT = 0.005
"""In log-odds. A smaller one is no reason."""
_EFFECT_DIGITS = 3
_ENTRIES_AT_ONCE = 100_000
"""Each trial copies its event's features, so large batches are halved to bound the memory."""
_SHOWN_CHARACTERS, _SHOWN_ITEMS = 100, 10


class _Trials(NamedTuple):
    """Copies of events, each without one field or word."""

    rows: Indices
    fields: Sequence[int]
    features: Features
    word: Callable[[int], str] | None = None


class Explainer:
    def __init__(self, model: Model, decider: Decider, count: int) -> None:
        self._model, self._salience, self._decider, self._count = model, model.salience, decider, count

    def explain(self, events: Batch, decisions: Decisions) -> dict[int, tuple[Cause, ...]]:
        """The strongest causes of each flag, by its row."""
        if not self._count or not len(rows := np.flatnonzero(decisions.flags)):
            return {}
        causes = self._causes(events.take(rows), self._decider.log_odds(decisions.scores)[rows])
        return dict(zip(rows.tolist(), causes, strict=True))

    def _causes(self, events: Batch, log_odds: Floats) -> list[tuple[Cause, ...]]:
        features, importances = events.features, events.importances
        if len(events) > 1 and sum(len(bag.keys) for bag in features) > _ENTRIES_AT_ONCE:
            halves = np.array_split(np.arange(len(events)), 2)
            return [causes for rows in halves for causes in self._causes(events.take(rows), log_odds[rows])]
        found: list[list[Cause]] = [[] for _ in range(len(events))]
        for trials in (self._numbers(features), self._categories(features), self._words(events)):
            if trials is None or not len(trials.rows):
                continue
            effects = log_odds[trials.rows] - self._log_odds(trials.features, importances[trials.rows])
            for trial in _best(trials.rows, effects - _SMALLEST_EFFECT, self._count).tolist():
                row, effect = trials.rows[trial], round(float(effects[trial]), _EFFECT_DIGITS)
                layout = events.blocks[row].layout
                name = layout.names[place := layout.place_of[trials.fields[trial]]]
                if trials.word:
                    found[row].append(Cause(name, effect, word=trials.word(trial)))
                else:
                    found[row].append(Cause(name, effect, value=_shown(events.value(row, place))))
        return [tuple(sorted(causes, key=lambda cause: -cause.effect)[: self._count]) for causes in found]

    def _log_odds(self, features: Features, importances: Floats) -> Floats:
        model = self._model
        return self._decider.log_odds(model.score(model.encoder.with_category_stats(features), importances))

    def _numbers(self, features: Features) -> _Trials | None:
        """A number is replaced by a typical one, since being missing can itself be a signal."""
        numbers = features.numbers
        if not len(numbers.keys):
            return None
        promise, typical = self._salience.of_numbers(numbers.keys, numbers.values)
        entries = _best(numbers.rows, promise, _NUMBERS)
        rows = numbers.rows[entries]
        copies = features.take(rows)
        copies.numbers.values[copies.numbers.offsets[:-1] + entries - numbers.offsets[rows]] = typical[
            entries
        ]
        return _Trials(rows, numbers.keys[entries].tolist(), copies)

    def _categories(self, features: Features) -> _Trials | None:
        categories = features.categories
        if not len(categories.keys):
            return None
        pairs = np.unique(categories.rows << 32 | categories.keys)
        pairs = pairs[_best(pairs >> 32, np.ones(len(pairs)), _CATEGORIES)]
        rows, fields = pairs >> 32, pairs.astype(np.uint32)
        copies = features.take(rows)
        own = copies.categories
        replaced = own.keys == fields[own.rows]
        own.values[replaced] = self._salience.usual_categories(fields)[own.rows[replaced]]
        return _Trials(rows, fields.tolist(), copies)

    def _words(self, events: Batch) -> _Trials | None:
        features = events.features
        if not len(features.words.keys):
            return None
        texts = list(texts_of(events))
        tokens = tokenize(texts)
        owners = np.array([text.row for text in texts])[tokens.owners]
        distinct, firsts, which = np.unique(
            owners << 32 | tokens.keys, return_index=True, return_inverse=True
        )
        leaning = self._salience.of_words
        promise = np.maximum(leaning(tokens.keys[firsts]), leaning(tokens.shapes[firsts]))
        chosen = _best(distinct >> 32, promise * np.log1p(np.bincount(which)), self._count + _SPARE_WORDS)

        # A word takes its shape and the pairs on both sides of it along.
        trial_of = np.full(len(distinct), -1)
        trial_of[chosen] = np.arange(len(chosen))
        places = np.flatnonzero(trial_of[which] >= 0)
        before = np.where(
            (places > 0) & (tokens.owners[places - 1] == tokens.owners[places]), places - 1, places
        )
        parts = (tokens.keys[places], tokens.shapes[places], tokens.pairs[places], tokens.pairs[before])
        gone = np.concatenate([trial_of[which[places]] << 32 | part for part in parts])
        rows, firsts = distinct[chosen] >> 32, firsts[chosen]
        copies = features.take(rows)
        keep = np.ones(len(copies.words.keys), bool)
        keep[np.searchsorted(copies.words.rows << 32 | copies.words.keys, gone)] = False

        def word(trial: int) -> str:
            return tokens.joined[tokens.starts[firsts[trial]] : tokens.ends[firsts[trial]]][
                :_SHOWN_CHARACTERS
            ]

        fields = [texts[owner].field for owner in tokens.owners[firsts].tolist()]
        return _Trials(rows, fields, copies._replace(words=copies.words.where(keep)), word)


def _best(rows: Indices, scores: Floats, count: int) -> Indices:
    """The indices of each row's `count` highest positive scores, in order of row."""
    positive = np.flatnonzero(scores > 0)
    order = positive[np.lexsort((-scores[positive], rows[positive]))]
    return order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < count]


def _shown(value: object) -> object:
    if isinstance(value, list):
        return (
            [_shown(item) for item in value[:_SHOWN_ITEMS]]
            if all(isinstance(i, str) for i in value)
            else len(value)
        )
    return value[:_SHOWN_CHARACTERS] if isinstance(value, str) else value
