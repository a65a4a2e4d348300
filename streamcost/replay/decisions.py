"""Every costed decision of one replay, as columns, for a comparison with another's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.engine import Outputs
from streamcost.engine.labels.scored import is_flagged
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.report.scope import Groups

_TAG_BITS = 32


class DecisionLog:
    """Collects a replay's booked questions, with their actions, labels and costs.

    A question is an event, or one of its tags.
    """

    def __init__(self, config: Config, groups: Sequence[Groups]) -> None:
        self.config, self.actions, self._groups = config, config.action_names, groups
        self._dtype = np.dtype(
            [
                ("question", "<u8"),  # The offset and the tag together, the same in every replay of the file.
                ("offset", "<i8"),
                ("tag", "<u4"),
                ("time", "<f8"),
                ("label", "<i4"),
                ("heard", "<f8"),  # When the label came; minus infinity for silence.
                ("action", "u1"),  # Its index in `actions`.
                ("costs", "<f8", (len(self.actions), 2)),  # By action and label.
                ("chosen", "<i4"),  # With classes, the key of the action.
                ("stands", "?"),  # False where a booking is withdrawn.
            ]
        )
        self._parts = [np.empty(0, self._dtype)]

    def observe(self, outputs: Outputs, ledger: Ledger) -> None:
        for groups in self._groups:
            for events, _ in outputs.decided:
                groups.note(events)
        if outputs.booked:
            self._parts.append(self._rows(Entries.concatenate(outputs.booked), ledger))

    def rows(self) -> NDArray[Any]:
        """The last booking of each question, in the order of the file."""
        latest_first = np.concatenate(self._parts)[::-1]
        rows = latest_first[np.unique(latest_first["question"], return_index=True)[1]]
        return np.asarray(rows[rows["stands"]])

    def _rows(self, entries: Entries, ledger: Ledger) -> NDArray[Any]:
        scored, rows = entries.scored, np.empty(len(entries), self._dtype)
        for name in ("offset", "tag", "time", "label", "chosen"):
            rows[name] = scored[name]
        rows["question"] = scored["offset"] << _TAG_BITS | scored["tag"]
        rows["heard"] = np.where(scored["origin"] != 0, np.nan_to_num(scored["heard"]), -np.inf)
        indices = np.array([self.actions.index(n) if n in self.actions else 0 for n in ledger.actions.names])
        rows["action"], rows["stands"] = indices[scored["action"] * is_flagged(scored)], entries.weights > 0
        numbers = np.array([ledger.actions.find(name) or 0 for name in self.actions])
        rows["costs"] = entries.costs.take(numbers, axis=1, mode="clip")
        return rows
