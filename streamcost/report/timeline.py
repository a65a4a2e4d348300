"""Accumulates a replay's labelled events into the binned totals from which the report is drawn."""

import collections
import itertools
from dataclasses import dataclass, replace

import numpy as np

from streamcost.config import Config
from streamcost.engine import Engine, Outputs
from streamcost.engine.labels.scored import is_flagged
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.confusions import Confusions
from streamcost.engine.ledger.entries import LEADING, Entries
from streamcost.engine.ledger.ledger import OURS
from streamcost.engine.ledger.money import money_of
from streamcost.engine.outputs import EventsScored
from streamcost.events.features import Floats, Mask
from streamcost.events.labels import tag_key
from streamcost.report.bins import Bins, Columns
from streamcost.report.cases import Mistakes, RiskyEntities
from streamcost.report.causes import Causes
from streamcost.report.scope import from_on

_WARM_UP_SHARE = 0.25
_LATEST_DRIFTS = 200
_OUTLIER_DISTANCE = 20
"""The interquartile ranges beyond which a time, such as the year 2999, is drawn at the edge."""
_FINEST_BIN = 2**-10
_SAVING_SCALE = 1_000
"""Savings are binned by the asinh of this multiple, so that small and large ones are both resolved."""
_DRIFT_PERCENTILES = (1, 99)
"""A drift is drawn over this range of its batch's times, which leaves out stray ones."""


@dataclass(frozen=True)
class Timeline:
    """Totals of labelled events in consecutive bins of time, or of record count."""

    edges: Floats
    """Where the first bin begins, then where each ends: in epoch seconds if `timed`, else in records."""
    timed: bool
    sums: Columns
    drifts: list[Floats]
    """The start and end of each batch in which drift was detected."""
    warm_up_bins: int = 0
    """So many of the first bins are left out of the steady figures."""

    def after_warm_up(self) -> "Timeline":
        sums = {name: values[self.warm_up_bins :] for name, values in self.sums.items()}
        return Timeline(self.edges[self.warm_up_bins :], self.timed, sums, [])


def timeline_of(bins: Bins, *, timed: bool) -> Timeline:
    low, high = np.percentile(bins.starts, [25, 75])
    near = bins.starts[abs(bins.starts - (low + high) / 2) <= _OUTLIER_DISTANCE * (high - low)]
    return Timeline(
        np.append(near[0], bins.starts.clip(near[0], near[-1]) + bins.width), timed, bins.sums, []
    )


class ReplayTotals:
    """Histograms of a replay's labelled events by time, by expected saving and by probability.

    An event's "gain" is what flagging it saves over letting it pass. With tags, each of an event's answers
    counts as an event. With classes, a positive is an event whose likeliest class was right.
    """

    def __init__(self, config: Config, start: float | None = None) -> None:
        """Only the timeline has the events from before `start` too."""
        self.start = start
        self.causes, self.entities = Causes(), RiskyEntities(config)
        self.misses, self.false_alarms, self.wrong_classes = (Mistakes(config) for _ in range(3))
        self.names = {tag_key(name): name for name in config.tags}
        """The names of the tags, or of the classes and actions, by key."""
        self.by_saving = Bins(width=_FINEST_BIN)
        self.by_probability = Bins(width=_FINEST_BIN)
        self._by_time, self._by_count = Bins(width=1), Bins(width=1)
        self._timed, self._resumed = True, False
        self._drifts: collections.deque[dict[str, Floats]] = collections.deque(maxlen=_LATEST_DRIFTS)
        self._drifts_seen: int | None = None

    def observe(self, outputs: Outputs, engine: Engine) -> None:
        counted = [from_on(entries, self.start) for _, entries in outputs.decided]
        self.causes.count(itertools.compress(outputs.predictions, itertools.chain.from_iterable(counted)))
        for (events, entries), rows in zip(outputs.decided, counted, strict=True):
            if not (engine.config.classes or engine.config.tags):
                self.entities.count(events, entries, rows)
        task, drifts = engine.task, engine.task.training.trained.status.drifts
        if self._drifts_seen is None:
            read = (len(each.events) for each in outputs.observations if isinstance(each, EventsScored))
            self._resumed = engine.counters.events > sum(read)
            self._drifts_seen = drifts if self._resumed else 0
        if not outputs.booked:
            return
        entries = Entries.concatenate(outputs.booked)
        if engine.config.classes:
            self._book_classes(entries, task.books.confusions)
        else:
            self._book_flags(entries, engine.config, task.books)
        scored = entries.scored
        if drifts > self._drifts_seen:
            self._drifts.append(
                {axis: np.percentile(scored[axis], _DRIFT_PERCENTILES) for axis in ("time", "latest_record")}
            )
            self._drifts_seen = drifts

    def timeline(self) -> Timeline | None:
        """The totals by event time if every event has one, and otherwise by record count."""
        if not len(self._by_count.starts):
            return None
        timed = self._timed and len(self._by_time.starts) > 1
        bins = self._by_time if timed else self._by_count
        drifts = [drift["time" if timed else "latest_record"] for drift in self._drifts]
        return replace(timeline_of(bins, timed=timed), drifts=drifts, warm_up_bins=self._warm_up_bins(bins))

    def _warm_up_bins(self, bins: Bins) -> int:
        """How many bins are warm-up: up to `start`, or else by the count of events, never by results."""
        if self.start is not None:
            return int(bins.starts.searchsorted(self.start - bins.width / 2))
        if self._resumed:
            return 0
        events, ready = bins.sums["events"].cumsum(), bins.sums["ready"] > bins.sums["events"] / 2
        first_quarter = int(events.searchsorted(_WARM_UP_SHARE * events[-1], "right"))
        return max(first_quarter, int(ready.argmax()))

    def _book_flags(self, entries: Entries, config: Config, books: Books) -> None:
        scored, weight, money = entries.scored, entries.weights, money_of(config, books)
        positive, flagged = scored["label"] == 1, is_flagged(scored)
        to_pass, to_flag = entries.cost_of_passing, entries.cost_of(LEADING)
        sums = {"gain": weight * (to_pass - to_flag), "never": weight * to_pass}
        # A policy or an action has no number while no event has known it.
        for name in (OURS, *money.baselines, *money.voters):
            policy = books.ledger.policies.find(name)
            sums[f"gain of {name}"] = weight * (
                to_pass - (to_pass if policy is None else entries.spent_by(policy))
            )
        for tag, action in itertools.product(self.names or [0], config.handlings):
            gain = to_pass - entries.cost_of(books.ledger.actions.find(action) or LEADING)
            sums[f"always {tag} {action}"] = weight * gain * (scored["tag"] == tag)
        counted = self._book(entries, positive, sums)
        self.misses.book(entries, (to_pass - to_flag) * (counted & positive & ~flagged))
        self.false_alarms.book(entries, (entries.spent_by(0) - to_pass) * (counted & ~positive & flagged))

    def _book_classes(self, entries: Entries, confusions: Confusions) -> None:
        scored, spent, self.names = entries.scored, confusions.spent_on(entries.scored), confusions.names
        counted = self._book(
            entries, scored["label"] == scored["likeliest"], {"spent": entries.weights * spent}
        )
        self.wrong_classes.book(entries, spent * (counted & (scored["label"] != scored["chosen"])))

    def _book(self, entries: Entries, positive: Mask, money: Columns) -> Mask:
        """Add labelled events to the histograms. Returns the mask of those from `start` on."""
        scored, weight, flagged = entries.scored, entries.weights, is_flagged(entries.scored)
        ready, probability = ~np.isnan(scored["probability"]), np.nan_to_num(scored["probability"])
        sums = {"events": weight, "positives": weight * positive, "expected": weight * probability}
        over_time = sums | money | {"ready": weight * ready, "flags": weight * flagged}
        over_time["caught"] = weight * (flagged & positive)
        self._by_count.add(scored["latest_record"].astype(float), over_time)
        self._timed &= not np.isnan(scored["time"]).any()
        if self._timed:
            self._by_time.add(scored["time"], over_time)

        ready &= (counted := from_on(entries, self.start))
        of_ready = {name: values[ready] for name, values in sums.items()}
        self.by_probability.add(probability[ready], of_ready)
        if "gain" in money:
            savings = np.arcsinh(_SAVING_SCALE * scored["saving"][ready])
            self.by_saving.add(savings, of_ready | {"gain": money["gain"][ready]})
        return counted
