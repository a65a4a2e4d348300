"""The label policy: which labels are verdicts, who may see them, and where silence counts as a 0."""

from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.engine.labels.scored import (
    Scored,
    is_flagged,
)
from streamcost.engine.ledger.coverage import AuditWeights
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Keys, Mask, key_of
from streamcost.events.records import DESK

DESK_ORIGIN = key_of(DESK.topic)


class LabelPolicy(NamedTuple):
    """The settings that a transition depends on."""

    silence_is_negative: tuple[bool, bool]
    """True if no label counts as a 0: for an event that passed, and for one that was flagged."""
    hides_blocked: bool
    """True in a backtest, where only the ledger may see the label of a blocked event."""
    audit_weights: AuditWeights
    flag_blocks: bool = False
    """True if the config's flag blocks. It is for rows of format 1, which do not record that."""
    report_origins: tuple[int, ...] = ()
    """The keys of the sources of reports. If there are none, only the desk's labels are verdicts."""
    blockers: int = 0
    """The bits of the ledger's policies whose flags are taken to block; see blockers.py."""
    suspects: int = 0
    """The bits of the policies that may turn out to block. Silence after their flags is not learned early."""

    @classmethod
    def of(cls, config: Config, hides_blocked: bool, audit_weights: AuditWeights) -> "LabelPolicy":
        passed, flagged = (config.labels.silence_is_negative(flagged=each) for each in (False, True))
        report_origins = tuple(map(key_of, config.labels.report_names))
        return cls((passed, flagged), hides_blocked, audit_weights, config.blocks, report_origins)

    @property
    def holds_labels(self) -> bool:
        """True if labels stay out of the ledger until their event's wait ends; see transition.py."""
        return any(self.silence_is_negative)

    def is_verdict(self, origins: Keys) -> Mask:
        is_other = (origins[:, None] != self.report_origins).all(axis=1) & bool(self.report_origins)
        return np.asarray(is_other | (origins == DESK_ORIGIN))

    def may_learn(self, rows: Scored) -> Mask:
        """True where the model and the history may see the label."""
        return np.asarray(~(rows["blocked"] & self.hides_blocked))

    def is_blocked_elsewhere(self, rows: Scored) -> Mask:
        """True where an event has no label, and was stopped by other means than a blocking action."""
        return np.asarray(
            is_silent(rows) & (rows["blocked_elsewhere"] | (rows["flags"] & self.blockers != 0))
        )

    def is_reviewed_elsewhere(self, rows: Scored) -> Mask:
        """True where somebody else blocked an event, and only a verdict says what it would have been."""
        is_blocked = rows["blocked_elsewhere"] | (rows["flags"] & self.blockers > 1)
        return np.asarray(is_blocked & (rows["label"] != NO_LABEL) & self.is_verdict(rows["origin"]))

    def reads_silence(self, rows: Scored) -> Mask:
        """True where an event has no label, and that counts as a 0."""
        says_so = np.array(self.silence_is_negative)[(flagged := is_flagged(rows)).astype(int)]
        blocked = rows["blocked"] | (flagged & (rows["config"] == 0) & self.flag_blocks)
        return np.asarray(says_so & is_silent(rows) & ~blocked & ~self.is_blocked_elsewhere(rows))


def is_silent(rows: Scored) -> Mask:
    """True where no label has come, unless an earlier config made even a negative's cost need one."""
    if_negative = rows["cost_matrix"][:, :, 0]
    return np.asarray((rows["label"] == NO_LABEL) & ~np.isnan(if_negative[:, 0] + if_negative[:, 1]))
