"""Notices labels from which little can be learned: of one class only, of flags only, or never on flags."""

import math
from collections.abc import Iterator

import numpy as np

from streamcost.config import Config
from streamcost.engine.ledger.ledger import OURS
from streamcost.engine.outputs import LabelsSettled, Progress
from streamcost.engine.watermark import DAY
from streamcost.events.features import Indices
from streamcost.events.records import DESK
from streamcost.events.values import ANY_OTHER
from streamcost.monitor.base import ENOUGH_EVENTS, Monitor, Review, Seen
from streamcost.monitor.findings import Findings, Problem

_ONLY_NEGATIVES = 20_000
"""So many labels 0, and no 1, are not chance."""
_MANY_VERDICTS = 30
_SLOWEST_LABELS = 7 * DAY
"""Until a stream is this old, or a wait, passed events may just get their labels later than flags."""
_MOST_CHECKPOINTS = 256
ONLY_POSITIVES = 'only 1s arrive and nothing is learned; if no label is a 0, set labels.silence = "negative"'
_ONLY_ZEROS = "only labels 0 arrive, so nothing can be learned; check event.positive and labels.silence"
_SELECTIVE = (
    "mostly flagged events get labels, so recall and savings are unknown; "
    "set decision.audit_rate and label the audited events"
)


class LabelCheck(Monitor):
    """Judges the counts of labels, and of dropped events, at each review."""

    READS = (LabelsSettled, Review)
    KINDS = ("only_positives", "one_class", "no_reports", "selective_labels", "flags_block", "dropped_events")

    def __init__(self, config: Config, findings: Findings) -> None:
        super().__init__(config, findings)
        self._have_strayed: set[str] = set()
        self._have_met: set[str] = set()
        """The sources of which a label has met its event. One that only strays has a finding of its own."""
        self._labels = 0
        self._labelled_until = -math.inf
        """The time of the latest event that has a label."""
        self._counts: list[tuple[float, Indices]] = []
        """At some times: the events of each group until then."""

    def observe(self, seen: Seen) -> None:
        if isinstance(seen, LabelsSettled):
            self._have_met |= seen.settlement.origins
            self._have_strayed.update(label.origin for label in seen.settlement.strays)
            for rows in seen.settlement.labelled:
                self._labels += len(rows)
                self._labelled_until = float(np.fmax.reduce(rows["time"], initial=self._labelled_until))
        elif isinstance(seen, Review):
            if (now := seen.progress.now) is not None:
                self._counts = self._counts[:: 1 + len(self._counts) // _MOST_CHECKPOINTS]
                self._counts.append((now, seen.progress.coverage.events))
            self.findings.set(self._problems(seen.progress))

    def _problems(self, progress: Progress) -> Iterator[Problem]:
        config, coverage = self.config, progress.coverage
        negatives, positives = coverage.labelled.sum(axis=0)
        if config.labels.silence != "negative" and coverage.has_only_positives:
            yield Problem("only_positives", None, ONLY_POSITIVES)
        # With "*", a misspelt positive class draws no dead letter, so this is the only sign of it.
        enough = ENOUGH_EVENTS if config.event.negative == ANY_OTHER else _ONLY_NEGATIVES
        if negatives >= enough and not (positives or config.classes) and self._have_strayed <= self._have_met:
            yield Problem("one_class", None, _ONLY_ZEROS)
        if self._labels >= _MANY_VERDICTS and (unlisted := self._in_place_of_reports(progress)):
            yield Problem("no_reports", None, _no_reports(unlisted, config.labels.report_names[0]))
        if (
            config.labels.silence != "negative"
            and not config.decision.audit_rate
            and self._are_selective(progress)
        ):
            yield Problem("selective_labels", None, _SELECTIVE)
        for policy in progress.blocking:
            yield Problem("flags_block", policy, _blocking(policy))
        if progress.tally["dropped_events"]:
            message = (
                "so many events wait that some are dropped whole, so the money is an estimate and their "
                "reports miss the history; raise labels.max_waiting"
            )
            yield Problem("dropped_events", None, message)

    def _in_place_of_reports(self, progress: Progress) -> list[str]:
        """Where labels of no listed source have come from, while the model waits for its first report."""
        labels = self.config.labels
        if progress.has_lessons or not (labels.report_names and self.config.model.learn):
            return []
        return sorted(self._have_met - {DESK.topic, *map(labels.name_of, labels.sources)})

    def _are_selective(self, progress: Progress) -> bool:
        """Judged on the events up to the latest that has a label, since all later ones lack theirs alike."""
        coverage = progress.coverage.copy()
        if progress.now is not None:
            age = progress.now - self._counts[0][0]
            if not progress.is_final and age < min(self.config.labels.wait, _SLOWEST_LABELS):
                return False
            later = (events for time, events in self._counts if time >= self._labelled_until)
            coverage.events = next(later, coverage.events)
        return coverage.favours_flags and progress.coverage.favours_flags and not coverage.favours_asks


def _no_reports(unlisted: list[str], source: str) -> str:
    return (
        f"the labels from {', '.join(unlisted)} count as verdicts, and nothing is learned until {source} "
        f"sends its first report. If they are reports, send them through {source}"
    )


def _blocking(policy: str) -> str:
    whose, remedy = f"the baseline {policy!r}", "set event.blocked to its condition"
    if policy == OURS:
        whose, remedy = "streamcost", "set blocks = true, with a let_through to have the money estimated"
    return (
        f"the flags of {whose} never draw a report, far beyond chance, so they are taken to block: "
        f"their silence is neither learned nor booked. If they do, {remedy}"
    )
