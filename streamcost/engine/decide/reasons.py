"""Reasons for a flag, by ablation: score the event again without a field or word, and compare."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamcost.engine.decide.causes import EFFECT_DIGITS, SHOWN_CHARACTERS, Describer
from streamcost.engine.decide.decision import Decider, Decisions
from streamcost.events.batch import NO_RULE, Batch
from streamcost.events.extract import texts_of
from streamcost.events.features import Bag, Features, Floats, Indices, Keys
from streamcost.events.records import Cause
from streamcost.events.text import tokenize
from streamcost.model.frozen import FrozenModel
from streamcost.model.parts import part_columns

_NUMBERS = _CATEGORIES = 12
"""How many of an event's most promising fields of each kind are tried."""
_SPARE_WORDS = 1
"""How many more words are tried than reasons are wanted."""
SMALLEST_EFFECT = 0.005
"""The smallest effect, in log-odds, that counts as a reason."""
_ENTRIES_AT_ONCE = 100_000
"""Each trial copies its event's features, so large batches are halved to bound the memory."""


class _Trials(NamedTuple):
    """Copies of events, each without one field or word."""

    rows: Indices
    subjects: Sequence[int]
    """What each copy lacks: the key of a field, or of a topic of the history."""
    features: Features
    word: Callable[[int], str] | None = None
    are_categories: bool = False
    are_vectors: bool = False


class Explainer:
    """Finds up to `count` reasons for each flag of one frozen model."""

    def __init__(self, model: FrozenModel, decider: Decider, describer: Describer, count: int) -> None:
        self._model, self._salience, self._decider = model, model.salience, decider
        self._count, self._describer = count, describer

    def explain(self, events: Batch, decisions: Decisions) -> dict[int, tuple[Cause, ...]]:
        """The strongest causes of each flag, by its row."""
        found = self._explain(events, decisions) if self._count and np.count_nonzero(decisions.flags) else {}
        return {row: tuple(map(self._describer.discreet, causes)) for row, causes in found.items()}

    def _explain(self, events: Batch, decisions: Decisions) -> dict[int, tuple[Cause, ...]]:
        by_rule = decisions.flags & (decisions.rules != NO_RULE)
        of_rules = {
            row: (self._describer.rule(events, row, decisions.rules[row]),)
            for row in np.flatnonzero(by_rule).tolist()
        }
        if not len(rows := np.flatnonzero(decisions.flags & ~by_rule)):
            return dict(of_rules)
        found = self._causes(events.take(rows), self._decider.log_odds(decisions.scores)[rows])
        return of_rules | {
            row: causes
            or (self._describer.by_costs(events, row, *decisions.scores.importances[row].tolist()),)
            for row, causes in zip(rows.tolist(), found, strict=True)
        }

    def _causes(self, events: Batch, log_odds: Floats) -> list[tuple[Cause, ...]]:
        features = events.features
        if len(events) > 1 and sum(len(bag.keys) for bag in features) > _ENTRIES_AT_ONCE:
            halves = np.array_split(np.arange(len(events)), 2)
            return [causes for rows in halves for causes in self._causes(events.take(rows), log_odds[rows])]
        # Parts are many, and are read only for the statistics of categories, which the other trials keep.
        lean = features._replace(parts=Bag.empty(len(events), np.uint32))
        kinds = (
            self._numbers(lean),
            self._categories(features),
            self._words(events, lean),
            self._vectors(lean),
        )
        if not (tried := [trials for trials in kinds if trials and len(trials.rows)]):
            return [()] * len(events)
        rows = np.concatenate([trials.rows for trials in tried])
        copies = Features.concatenate([trials.features for trials in tried])
        effects = log_odds[rows] - self._decider.log_odds(self._model.score(copies, events.importances[rows]))

        each = [(trials, trial) for trials in tried for trial in range(len(trials.rows))]
        causes, words = list[tuple[int, int, Cause]](), defaultdict[tuple[int, int], dict[str, float]](dict)
        for best in best_of_rows(rows, effects - SMALLEST_EFFECT, self._count).tolist():
            (trials, trial), row = each[best], int(rows[best])
            subject, effect = trials.subjects[trial], round(float(effects[best]), EFFECT_DIGITS)
            if trials.word:
                words[row, subject].setdefault(trials.word(trial), effect)
            else:
                causes.append((row, subject, self._cause(trials, events, row, subject, effect)))
        for (row, subject), own in words.items():
            causes += ((row, subject, cause) for cause in self._describer.words(events, row, subject, own))

        found: list[dict[object, Cause]] = [{} for _ in range(len(events))]
        for row, subject, cause in sorted(causes, key=lambda each: -each[2].effect):
            # Several features of one value, such as a list's items and their count, make one reason.
            place = events.blocks[row].layout.place_of.get(subject, subject)
            found[row].setdefault((place, cause.word if (row, subject) in words else None), cause)
        return [tuple(own.values()) for own in found]

    def _cause(self, trials: _Trials, events: Batch, row: int, subject: int, effect: float) -> Cause:
        if trials.are_categories:
            return self._describer.category(events, row, subject, effect, self._model.encoder)
        if trials.are_vectors:
            return self._describer.vector(events, row, subject, effect)
        return self._describer.cause(events, row, subject, effect)

    def _numbers(self, features: Features) -> _Trials | None:
        """Trials that replace a number by a typical one, since being missing can itself be a signal.

        The history's features of one group are replaced together, or each would stand in for the others.
        """
        bags, subjects = zip(*self._with_subjects(features), strict=True)
        if not len(keys := np.concatenate([bag.keys for bag in bags])):
            return None
        promise = self._salience.of_numbers(keys, np.concatenate([bag.values for bag in bags]))
        owners = np.concatenate([bag.rows for bag in bags])
        pairs, which = np.unique(owners << 32 | np.concatenate(subjects), return_inverse=True)
        pairs = pairs[best_of_rows(pairs >> 32, np.bincount(which, promise).astype(float), _NUMBERS)]
        rows, tried = pairs >> 32, pairs.astype(np.uint32)

        copies = features.take(rows)
        for bag, own in self._with_subjects(copies):
            (replaced,) = (own == bag.spread(tried)).nonzero()
            bag.values[replaced] = self._salience.typical(bag.keys[replaced])
        return _Trials(rows, tried.tolist(), copies)

    def _with_subjects(self, features: Features) -> list[tuple[Bag, Keys]]:
        """The bags of the numbers that can be reasons, each with its entries' subjects."""
        topics, history = self._describer.history_subjects, features.history
        of_history = np.tile(topics, len(history)) if len(history.keys) else history.keys
        return [(bag, bag.keys) for bag in (features.numbers, features.derived)] + [(history, of_history)]

    def _categories(self, features: Features) -> _Trials | None:
        """Trials that replace a field's value by the usual one, and its parts by what is typical of those."""
        categories, encoder = features.categories, self._model.encoder
        if not len(categories.keys):
            return None
        pairs = np.unique(categories.rows << 32 | categories.keys)
        pairs = pairs[best_of_rows(pairs >> 32, self._promise(features, pairs), _CATEGORIES)]
        rows, fields = pairs >> 32, pairs.astype(np.uint32)
        copies = features._replace(parts=Bag.empty(len(categories), np.uint32)).take(rows)
        own = copies.categories
        replaced = own.keys == fields[own.rows]
        own.values[replaced] = self._salience.usual_categories(fields)[own.rows[replaced]]
        stats = [encoder.categories.statistics(own)]
        if len(encoder.parts.varied):
            of_parts, columns = encoder.parts.statistics(features.parts).take(rows), part_columns(fields)
            sizes, keys = np.full(len(rows), columns.shape[1]), columns.ravel()
            stats += of_parts, Bag.of_sizes(sizes, keys, self._salience.typical(keys))  # The last one counts.
        copies = copies._replace(category_stats=Bag.side_by_side(*stats))
        return _Trials(rows, fields.tolist(), copies, are_categories=True)

    def _promise(self, features: Features, pairs: Indices) -> Floats:
        """For each pair of a row and a field, the odds ratio of its riskiest value or part."""
        promise, encoder = np.ones(len(pairs)), self._model.encoder
        if np.bincount(pairs >> 32).max() <= _CATEGORIES:
            return promise
        tables = [(features.categories, encoder.categories)]
        if len(encoder.parts.varied):
            tables.append((encoder.parts.of_varied(features.parts), encoder.parts.counts))
        for bag, counts in tables:
            risks, _ = counts.risks_and_frequencies(bag)
            np.maximum.at(promise, pairs.searchsorted(bag.rows << 32 | bag.keys), np.exp(risks))
        return promise

    def _vectors(self, features: Features) -> _Trials | None:
        """Trials that leave out one vector."""
        if "vectors" not in self._model.voters:
            return None
        pairs = np.unique(features.vectors.rows << 32 | features.vectors.keys)
        rows, fields = pairs >> 32, pairs.astype(np.uint32)
        copies = features.take(rows)
        others = copies.vectors.where(copies.vectors.keys != fields[copies.vectors.rows])
        return _Trials(rows, fields.tolist(), copies._replace(vectors=others), are_vectors=True)

    def _words(self, events: Batch, features: Features) -> _Trials | None:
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
        chosen = best_of_rows(
            distinct >> 32, promise * np.log1p(np.bincount(which)), self._count + _SPARE_WORDS
        )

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
            return tokens.joined[tokens.starts[firsts[trial]] : tokens.ends[firsts[trial]]][:SHOWN_CHARACTERS]

        fields = [texts[owner].field for owner in tokens.owners[firsts].tolist()]
        return _Trials(rows, fields, copies._replace(words=copies.words.where(keep)), word)


def best_of_rows(rows: Indices, scores: Floats, count: int) -> Indices:
    """The indices of each row's `count` highest positive scores, in order of row."""
    positive = np.flatnonzero(scores > 0)
    order = positive[np.lexsort((-scores[positive], rows[positive]))]
    return order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < count]
