"""Signs that the stream and the config do not fit. They end in warnings, and never change a prediction."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical, suggestion
from streamcost.engine.coverage import AUDITED, FLAGGED, PASSED, Coverage
from streamcost.engine.join import Join
from streamcost.events.decoder import Message
from streamcost.events.features import Features, Floats
from streamcost.model.saved import Saved

WINDOW = 200
"""How many events it takes to say that something never happens."""
_MAX_FIELDS = 2_000


class Checkup(Saved):
    SAVED = ("usual_fields", "missing_values", "typical_stakes")

    def __init__(self, config: Config) -> None:
        self._config = config
        self._events = 0
        self._fields: collections.Counter[str] = collections.Counter()
        self._importances: list[Floats] = []
        self._can_pay = np.zeros(2, bool)
        self._reviewed = 0
        self.usual_fields: list[str] = []
        self.missing_values = 0
        self.typical_stakes = [np.nan, np.nan]
        """The median importance of a negative and of a positive, lately."""

    def observe(self, events: Sequence[Message], features: Features, importances: Floats) -> None:
        expected = 0
        for layout, count in collections.Counter([event.layout for event in events]).items():
            expected += count * (len(layout.plain) + len(layout.categories))
            if len(self._fields) < _MAX_FIELDS:
                self._fields.update(dict.fromkeys(layout.names, count))
        categories = features.categories
        given = len(features.numbers.keys) + len(np.unique(categories.rows << 32 | categories.keys))
        self.missing_values += expected - given
        self._events += len(events)
        self._importances.append(importances)
        self._can_pay |= (importances > 0).any(axis=0)

    def review(self, join: Join, coverage: Coverage, *, final: bool) -> Iterator[str]:
        """Has something to say only once enough events have passed, or at the end of a file."""
        if self._events < (1 if final else WINDOW if self._reviewed < 5 else 10 * WINDOW):
            return
        if self._events >= WINDOW or not self._reviewed:
            self.typical_stakes = np.median(np.concatenate(self._importances), axis=0).tolist()
            yield from self._fields_that_are_gone()
        if self._reviewed or final:
            yield from self._costs_without_a_choice()
        yield from self._labels(join, coverage)
        self._events, self._fields, self._importances = 0, collections.Counter(), []
        self._reviewed += 1

    def _fields_that_are_gone(self) -> Iterator[str]:
        event, present = self._config.event, set(map(canonical, self._fields))
        parents = {name.rsplit(".", depth)[0] for name in present for depth in (1, 2, 3)}
        if not self._reviewed:
            for key in ("features", "text", "categories", "ignore"):
                for name in getattr(event, key) or ():
                    if canonical(name) not in present | parents:
                        yield f"event.{key}: no event has {name!r}{suggestion(name, self._fields)}"
        expected = {name for name in self.usual_fields if name != canonical(event.label)}
        usual = [canonical(name) for name, count in self._fields.items() if 2 * count > self._events]
        if gone := sorted(expected - present - set(map(canonical, event.outcome))):
            new = sorted(set(usual) - set(self.usual_fields))
            yield f"the model knows fields that events no longer have: {gone[:20]}; new fields: {new[:20]}"
        self.usual_fields = usual[:_MAX_FIELDS]

    def _costs_without_a_choice(self) -> Iterator[str]:
        false_alarm_costs, miss_costs = self._can_pay
        if false_alarm_costs and not miss_costs:
            yield "under these costs letting pass always wins: no miss costs more than a catch; check [costs]"
        if miss_costs and not false_alarm_costs:
            yield "under these costs flagging always wins: a false alarm costs nothing extra; check [costs]"

    def _labels(self, join: Join, coverage: Coverage) -> Iterator[str]:
        config = self._config
        negatives, positives = coverage.labelled.sum(axis=0)
        if config.labels.silence != "negative" and positives >= 50 and not negatives:
            yield 'only 1s arrive and nothing is learned; if no label is a 0, set labels.silence = "negative"'
        if negatives >= 20_000 and not positives:
            yield "only labels 0 arrive, so nothing can be learned; check event.positive and labels.silence"
        flagged, passed = coverage.share(FLAGGED), coverage.share(PASSED, AUDITED)
        audited = coverage.labelled[AUDITED].sum()
        if (
            flagged
            and passed is not None
            and passed < flagged / 2
            and coverage.labelled[FLAGGED].sum() >= 30 > audited
        ):
            yield (
                "mostly flagged events get labels, so recall and savings look better than they are; "
                "set decision.audit_rate and label the audited events"
            )
        if join.tally["evicted_events"] and join.clock.now is not None:
            yield "events are evicted before labels.wait has passed; raise labels.max_waiting"
        if config.decision.per and join.clock.now is None and coverage.events.sum() > 10:
            yield "decision.per needs event times, and there are none: the budget is never renewed"
