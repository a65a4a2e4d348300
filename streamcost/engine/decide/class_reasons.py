"""Reasons for a class: the words, fields and vectors that added most to its log-odds."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streamcost.engine.decide.causes import EFFECT_DIGITS, SHOWN_CHARACTERS, Describer
from streamcost.engine.decide.reasons import SMALLEST_EFFECT, best_of_rows
from streamcost.events.batch import Batch
from streamcost.events.extract import texts_of
from streamcost.events.features import Bag, Floats, Indices
from streamcost.events.records import Cause
from streamcost.events.text import tokenize
from streamcost.masking.text import masked
from streamcost.model.classes.frozen import FrozenClassModel

_EVENTS_AT_ONCE = 128
"""This bounds the text that is tokenised at once."""

Found = Iterator[tuple[int, Cause]]
"""Causes, each with its event's row."""


class ClassExplainer:
    """Finds up to `count` reasons for each prediction of one frozen model."""

    def __init__(self, model: FrozenClassModel, describer: Describer, count: int) -> None:
        self._model, self._describer, self._count = model, describer, count

    def explain(self, events: Batch, columns: Indices) -> list[tuple[Cause, ...]]:
        """Each event's strongest causes for the class in its column of the model's `names`."""
        if not self._count or len(self._model.keys) < 2:
            return [()] * len(events)
        pieces = (slice(start, start + _EVENTS_AT_ONCE) for start in range(0, len(events), _EVENTS_AT_ONCE))
        return [causes for rows in pieces for causes in self._explain(events.take(rows), columns[rows])]

    def _explain(self, events: Batch, columns: Indices) -> list[tuple[Cause, ...]]:
        effects = self._model.effects(events.features, columns)
        found = [
            *self._words(events, effects.words),
            *self._fields(events, effects.fields),
            *self._vectors(events, effects.vectors, columns),
        ]
        # Several features of one value, such as a list's items and their count, make one reason.
        causes: list[dict[object, Cause]] = [{} for _ in range(len(events))]
        for row, cause in sorted(found, key=lambda each: -each[1].effect):
            if len(causes[row]) < self._count:
                shown = self._describer.discreet(cause)
                causes[row].setdefault((shown.field, shown.word, shown.text), shown)
        return [tuple(own.values()) for own in causes]

    def _words(self, events: Batch, effects: Bag) -> Found:
        """A word's effect includes that of its shape, and half that of the pairs on both sides of it."""
        if not len(effects.keys):
            return
        texts = list(texts_of(events))
        tokens, entries = tokenize(texts), effects.rows << 32 | effects.keys
        rows = np.array([text.row for text in texts])[tokens.owners] << 32
        each = effects.values / events.features.words.values
        places = entries.searchsorted(rows | tokens.keys)
        shapes = np.flatnonzero(tokens.shapes != tokens.keys)
        halves = each[entries.searchsorted(rows | tokens.pairs)] / 2
        amounts = each[places] + halves
        amounts[1:] += np.where(tokens.owners[1:] == tokens.owners[:-1], halves[:-1], 0)
        amounts[shapes] += each[entries.searchsorted(rows[shapes] | tokens.shapes[shapes])]

        an_occurrence = np.zeros(len(entries), np.int64)
        an_occurrence[places] = np.arange(len(places))
        chosen = defaultdict[int, dict[str, float]](dict)
        for entry, effect in self._best(effects.rows, np.bincount(places, amounts).astype(float)):
            token = an_occurrence[entry]
            word = tokens.joined[tokens.starts[token] : tokens.ends[token]][:SHOWN_CHARACTERS]
            chosen[tokens.owners[token]][word] = effect
        for owner, words in chosen.items():
            row, field, _ = texts[owner]
            yield from ((row, cause) for cause in self._describer.words(events, row, field, words))

    def _fields(self, events: Batch, effects: Bag) -> Found:
        """The history's features of one group make one reason. A field that the event lacks makes none."""
        features, entries = events.features, effects.rows << 32 | effects.keys
        if not len(entries):
            return
        bags = features.numbers, features.derived, features.categories, features.history
        present = np.concatenate([bag.rows << 32 | bag.keys for bag in bags])
        topics = np.resize(self._describer.history_subjects, len(features.history.keys))
        subjects = np.append(present[: len(present) - len(topics)], features.history.rows << 32 | topics)
        present, firsts = np.unique(present, return_index=True)
        own = np.isin(entries, present)
        pairs, which = np.unique(subjects[firsts[present.searchsorted(entries[own])]], return_inverse=True)
        for index, effect in self._best(pairs >> 32, np.bincount(which, effects.values[own]).astype(float)):
            row, subject = divmod(int(pairs[index]), 2**32)
            yield row, self._describer.cause(events, row, subject, effect)

    def _vectors(self, events: Batch, effects: Bag, columns: Indices) -> Found:
        names = self._model.names
        for entry, effect in self._best(effects.rows, effects.values):
            row = int(effects.rows[entry])
            cause = self._describer.vector(events, row, int(effects.keys[entry]), effect)
            text = f"{masked(cause.field)}: as a whole, it resembles earlier events of {names[columns[row]]}"
            yield row, replace(cause, text=text)

    def _best(self, rows: Indices, effects: Floats) -> list[tuple[int, float]]:
        """The index and the rounded effect of each row's strongest."""
        best = best_of_rows(rows, effects - SMALLEST_EFFECT, self._count)
        return list(zip(best.tolist(), effects[best].round(EFFECT_DIGITS).tolist(), strict=True))
