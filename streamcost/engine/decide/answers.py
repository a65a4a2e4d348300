"""Answers: decisions that stand, even if their event is read again after a crash or by another worker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.engine.decide.decision import Decisions
from streamcost.events.batch import Batch, Objects
from streamcost.events.entities import key_hash
from streamcost.events.features import Hashes, Mask, key_of, mixed_wide
from streamcost.events.records import Prediction

UNPLACED = -1
"""The offset of an answer that only repeats the decision on a waiting event. Part of the state format."""


class Answer(msgspec.Struct, array_like=True):
    """A decision that has been given out, with its event's position. Part of the state format."""

    key: str
    source: str
    offset: int
    intended: str
    """The action, had the event not been let through. With classes or tags, it is the flag or passing."""
    prediction: Prediction
    masked_values: list[int] = []
    """The `value_hashes` of what its reasons mask or hide, by which `forget` finds it."""


class AnswerStore(Protocol):
    """Looks up the answers that have already been given, by their events' positions."""

    def between(self, source: str, first: int, last: int) -> list[Answer]:
        """The answers for the events at these offsets."""

    def find(self, keys: Sequence[str]) -> dict[str, Answer]:
        """The answers that there are for these keys."""


def given_for(events: Batch, store: AnswerStore | None) -> dict[int, Answer]:
    """The stored answers for these events, by row."""
    if store is None:
        return {}
    found: dict[tuple[str, int, str], Answer] = {}
    for source in set(events.sources.tolist()):
        offsets = events.offsets[events.sources == source]
        for answer in store.between(source, int(offsets.min()), int(offsets.max())):
            found[answer.source, answer.offset, answer.key] = answer
    places = zip(events.sources.tolist(), events.offsets.tolist(), events.keys.tolist(), strict=True)
    return {row: found[place] for row, place in enumerate(places) if place in found} if found else {}


def honouring(
    decisions: Decisions, given: Mapping[int, Answer], passed: Mask | None, config: Config
) -> Decisions:
    """Override decisions with the answers already given. Without one, the `passed` events pass."""
    fixed = decisions.fixed.copy() if passed is None else np.where(passed, 0, decisions.fixed)
    probabilities, draws = decisions.probabilities.copy(), decisions.let_through_draws.copy()
    for row, answer in given.items():
        if answer.intended in config.action_names:  # One that has left the config cannot be costed.
            prediction = answer.prediction
            fixed[row] = config.action_names.index(answer.intended)
            probabilities[row] = prediction.probability if prediction.ready else np.nan
            draws[row] = prediction.decided_by != "let_through"
    return replace(decisions, fixed=fixed, probabilities=probabilities, let_through_draws=draws)


def answers_of(
    events: Batch, predictions: Sequence[Prediction], intended: Objects, keep: Mask
) -> list[Answer]:
    return [
        Answer(
            events.keys[row],
            events.sources[row],
            int(events.offsets[row]),
            intended[row],
            predictions[row],
            _masked_values(events, row, predictions[row]),
        )
        for row in np.flatnonzero(keep).tolist()
    ]


def value_hashes(pairs: Sequence[tuple[str, object]]) -> Hashes:
    """A hash of each field together with its value. Part of the state format."""
    fields = np.array([key_of(canonical(field)) for field, _ in pairs], np.uint64)
    return mixed_wide(np.array([key_hash(value) for _, value in pairs], np.uint64), fields)


def _masked_values(events: Batch, row: int, prediction: Prediction) -> list[int]:
    of_values = (cause for cause in prediction.causes if cause.word is None or cause.value is not None)
    causes = ((cause, events.field(row, canonical(cause.field))) for cause in of_values)
    pairs = [(cause.field, value) for cause, value in causes if value != cause.value]
    return value_hashes(pairs).tolist() if pairs else []
