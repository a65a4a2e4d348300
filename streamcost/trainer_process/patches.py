"""Sends a model to another process after each step, with only the changed words of its large tables.

Both ends are one program, and these pickles are never stored.

>>> sender, receiver, table = PatchSender(), PatchReceiver(), np.zeros(100_000)
>>> _ = receiver.load(sender.dump({"weights": table}))
>>> table[7] = 1.5
>>> patch = sender.dump({"weights": table})
>>> len(pickle.dumps(patch)) < 1_000, float(receiver.load(patch)["weights"][7])
(True, 1.5)
"""

import pickle
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LEAST_TABLE_BYTES = 2**16
_MOST_PATCHED_SHARE = 1 / 4
"""Once more of a table has changed, it is sent whole."""

Words = NDArray[np.uint64]
TableName = tuple[int, int]
"""A table's length in words, and how many of that length come before it. Any match will do, if less well."""


class Patch(NamedTuple):
    """An object's pickle, and for each of its tables the places and the values of the words that changed."""

    pickled: bytes
    tables: list[tuple[TableName, NDArray[np.intp] | slice, Words]]


class _Tables:
    """One end's copies of the tables, which a patch takes from one version to the next."""

    def __init__(self) -> None:
        self._tables: dict[TableName, Words] = {}

    def _table(self, name: TableName) -> Words:
        return self._tables[name] if name in self._tables else np.zeros(name[0], np.uint64)

    def _apply(self, patch: Patch) -> None:
        self._tables = {name: self._table(name) for name, _, _ in patch.tables}
        for name, places, values in patch.tables:
            self._tables[name][places] = values


class PatchSender(_Tables):
    """Makes the patches. Every one has to be loaded, in order."""

    def dump(self, content: object) -> Patch:
        tables, lengths = list[tuple[TableName, NDArray[np.intp] | slice, Words]](), Counter[int]()

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if len(raw := buffer.raw()) < _LEAST_TABLE_BYTES or len(raw) % 8:
                return True
            words = np.frombuffer(raw, np.uint64)
            name, lengths[len(words)] = (len(words), lengths[len(words)]), lengths[len(words)] + 1
            changed = np.flatnonzero(words != self._table(name))
            places = changed if len(changed) <= _MOST_PATCHED_SHARE * len(words) else slice(None)
            tables.append((name, places, words[places]))
            return False

        self._apply(patch := Patch(pickle.dumps(content, 5, buffer_callback=is_small), tables))
        return patch


class PatchReceiver(_Tables):
    """Loads the patches. Each changes the tables in place, and so spoils what the one before it gave."""

    def load(self, patch: Patch) -> Any:
        self._apply(patch)
        return pickle.loads(
            patch.pickled, buffers=[table.data.toreadonly() for table in self._tables.values()]
        )
