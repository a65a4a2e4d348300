"""Erases entities and events from an engine's state, and from what it keeps for undo."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.control.requests import Removal
from streamcost.engine import Engine, waiting
from streamcost.engine.amendments import Erasure, digests_of, event_hashes
from streamcost.engine.answers import Answer
from streamcost.engine.join import Join
from streamcost.engine.lateness import hashed_keys
from streamcost.engine.settlement import chosen
from streamcost.engine.waiting import StoredEvent
from streamcost.events.entities import key_hash
from streamcost.events.extract import category_key
from streamcost.events.features import Hashes, Mask, key_of, mixed, mixed_wide
from streamcost.events.scalars import spelled_out
from streamcost.history.plan import Plan
from streamcost.state.answers import AnswerBook


def erasure_of(subjects: Iterable[tuple[str, str]], config: Config) -> Erasure:
    """From fields and values: every hash under which the state may know each."""
    hashes: list[int] = []
    for field, value in subjects:
        field_key, category = key_of(canonical(field)), category_key(spelled_out(value))
        if canonical(field) == canonical(config.event.id):
            hashes += [*event_hashes([value.strip()]).tolist(), *hashed_keys([value.strip()]).tolist()]
        hashes += Plan(config.history).hashes_of(field, key_hash(value)).tolist()
        hashes += [field_key << 32 | category, int(mixed([field_key], category)[0])]
        hashes += _quoted([(field, value)]).tolist()
    return Erasure(digests=digests_of(np.array(hashes, np.uint64)).tolist())


def erase(engine: Engine, erasure: Erasure, joins: Iterable[Join], answers: AnswerBook | None) -> Removal:
    removal, keys = Removal(entities=engine.history.erase(erasure.names)), set[str]()
    for join in joins:
        keys |= _erase_waiting(join, erasure, removal)
    for page in engine.journal.store.pages():
        if (gone := _concerned(page.events, erasure)).any():
            keys.update(key for _, key, _, _ in chosen(page.events, gone))
            engine.journal.store.replace(page._replace(events=chosen(page.events, ~gone)))
    removal.events = len(keys)
    engine.lateness.discard(erasure.names)

    engine.route.discard(erasure.strikes)
    removal.lessons = engine.tutor.discard(erasure.strikes)
    engine.tutor.edit_models(lambda model: model.erase_categories(erasure.names))
    if answers:
        answers.remove(lambda some: _quote(some, erasure) | [answer.key in keys for answer in some])
    return removal


def _erase_waiting(join: Join, erasure: Erasure, removal: Removal) -> set[str]:
    keys: set[str] = set()
    for events in join.store.scan():
        if gone := chosen(events, _concerned(events, erasure)):
            join.store.remove(gone)
            join.count_out(waiting.scored_of(gone))
            keys.update(key for _, key, _, _ in gone)
    for labels in join.store.scan_labels():
        strays = list(itertools.compress(labels, erasure.names(event_hashes(label.key for label in labels))))
        join.store.remove_labels(strays)
        join.count_out_labels(len(strays))
        removal.labels += len(strays)
    return keys


def _concerned(events: Sequence[StoredEvent], erasure: Erasure) -> Mask:
    scored, hashes = waiting.scored_of(events), event_hashes(key for _, key, _, _ in events)
    categories = waiting.features_of(events, scored).categories
    return erasure.concerns(hashes, waiting.traces_of(events, scored), categories)


def _quote(answers: Sequence[Answer], erasure: Erasure) -> Mask:
    """Which are for a named event, or show a named value."""
    rows, pairs = [], list[tuple[str, object]]()
    for row, prediction in enumerate(answer.prediction for answer in answers):
        shown = [*((c.field, c.value) for c in prediction.reasons), *(prediction.fields or {}).items()]
        rows += [row] * len(shown)
        pairs += shown
    concerned = erasure.names(event_hashes(answer.key for answer in answers))
    concerned[np.array(rows, np.int64)[erasure.names(_quoted(pairs))]] = True
    return concerned


def _quoted(pairs: Sequence[tuple[str, object]]) -> Hashes:
    """Hashes of fields with their values, as a prediction may quote them."""
    fields = np.array([key_of(canonical(field)) for field, _ in pairs], np.uint64)
    return mixed_wide(np.array([key_hash(value) for _, value in pairs], np.uint64), fields)
