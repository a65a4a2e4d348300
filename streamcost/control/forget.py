"""Erases entities and events from an engine's state, and from what it keeps for undo."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.control.subjects import is_exact, number_hash, number_of
from streamcost.engine import Engine
from streamcost.engine.decide.answers import Answer, value_hashes
from streamcost.engine.undo.amendments import Erasure, Removal, digests_of, event_hashes
from streamcost.engine.undo.sweep import Pause, Sweep
from streamcost.events.entities import key_hash
from streamcost.events.features import key_of, mixed
from streamcost.events.parts import part_values
from streamcost.events.readings import category_key
from streamcost.events.scalars import spelled_id, spelled_out
from streamcost.history.plan import Plan
from streamcost.history.recent import Operand
from streamcost.masking.names import hint_of
from streamcost.model.categories import PART_OF_A_VALUE
from streamcost.monitor.lateness import hashed_keys
from streamcost.state.stored_engine import StoredEngine


def erasure_of(subjects: Iterable[tuple[str, str]], config: Config) -> Erasure:
    """An erasure of these fields' values, with every hash under which the state may know each."""
    hashes: list[int] = []
    numbers: list[int] = []
    for field, value in subjects:
        field_key, category = key_of(canonical(field)), category_key(spelled_out(value))
        if canonical(field) == canonical(config.event.id):
            ids = list(dict.fromkeys([spelled_id(value), value.strip()]))  # Earlier releases kept "7.0".
            hashes += [*event_hashes(ids).tolist(), *hashed_keys(ids).tolist()]
        elif is_exact(number := number_of(value, config)):
            numbers.append(number_hash(field, number))
        hashes += Plan(config.history, config.queries()).hashes_of(field, key_hash(value)).tolist()
        marks = Operand(canonical(field), is_marked=True).read([value])
        hashes += marks[~np.isnan(marks)].view(np.uint64).tolist()
        hashes += [field_key << 32 | category, int(mixed([field_key], category)[0])]
        parts = np.array(part_values(spelled_out(value), hint_of(field)), np.uint32)
        hashes += [PART_OF_A_VALUE | part for part in mixed(field_key, parts).tolist()]
        hashes += value_hashes([(field, value)]).tolist()
    return Erasure(digests=_digests(hashes), numbers=_digests(numbers))


def erasure_of_lookalikes(field: str, number: float) -> Erasure:
    """An erasure of the events whose field rounds to the same as this number. It is only for a preview."""
    return Erasure(digests=[], numbers=_digests([number_hash(field, number)]))


def erase_everywhere(
    erasure: Erasure, stored: StoredEngine, engine: Engine, pause: Pause, *, is_preview: bool
) -> Removal:
    """Erase from all but the trainer; a preview only counts. The caller holds the engine."""
    sweep = Sweep(erasure, pause, is_preview=is_preview)
    engine.erase(sweep)
    stored.monitors.erase(sweep)
    if stored.answers and not is_preview:
        named: list[Answer] = []
        for some in sweep.paced(stored.answers.scan()):
            named += compress(some, sweep.find_answers(some) | sweep.has_found(each.key for each in some))
        stored.answers.remove(named)
    return sweep.removal


def _digests(hashes: list[int]) -> list[int]:
    return [int(digest) for digest in digests_of(np.array(hashes, np.uint64))]
