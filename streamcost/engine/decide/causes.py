"""Puts what made an event score high into a `Cause` that a person can read."""

import math

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.privacy import Privacy
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.events.batch import Batch
from streamcost.events.derived import DAY_OF_WEEK, HOUR_OF_DAY, hour_and_weekday
from streamcost.events.features import key_of
from streamcost.events.layout import ABSENT
from streamcost.events.records import Cause
from streamcost.events.times import shown_time
from streamcost.history.features import Feature, Topic
from streamcost.history.history import History
from streamcost.history.wording import Wording

EFFECT_DIGITS = 3
SHOWN_CHARACTERS, _SHOWN_ITEMS = 100, 10
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Describer:
    """A *subject* is the key of a field, of a derived number, or of a topic of the history."""

    def __init__(self, config: Config, history: History) -> None:
        self._counts_events = history.plan.counts_events
        self.history_subjects = np.array(list(map(_subject, history.maker.features)), np.uint32)
        """For each of the history's features."""
        self._topics: dict[int, dict[Feature, int]] = {}
        """By subject: its features, and their places among an event's."""
        for place, feature in enumerate(history.maker.features):
            self._topics.setdefault(_subject(feature), {})[feature] = place
        self._positive = "fraud" if config.labels.has_silent_negatives else "positive"
        self._rules, self._private = config.rules, Privacy(config)
        self._keys = config.history.key_fields
        formula = config.costs.false_negative or config.costs.importance
        self._stake_fields = sorted(formula.fields) if formula else [DEFAULT_COST_FIELDS[0]]

    def discreet(self, cause: Cause) -> Cause:
        """Of a private field, only the name is given, and what the history or a rule says about it."""
        if cause.field not in self._private:
            return cause
        is_general = cause.text and (cause.effect == 0 or canonical(cause.field) in self._keys)
        return Cause(cause.field, cause.effect, text=cause.text if is_general else None)

    def cause(self, events: Batch, row: int, subject: int, effect: float, word: str | None) -> Cause:
        layout = events.blocks[row].layout
        if subject in self._topics:
            field, text = self._history(events, row, subject)
            place = layout.places.get(canonical(field), ABSENT)
            return Cause(field, effect, value=_shown(events.value(row, place)), text=text)
        if subject in (HOUR_OF_DAY, DAY_OF_WEEK):
            hour, weekday = hour_and_weekday(events.own_times[row])
            when = (
                f"the hour from {int(hour):02d}:00 UTC"
                if subject == HOUR_OF_DAY
                else f"a {_WEEKDAYS[int(weekday)]}"
            )
            field = layout.names[layout.time]
            return Cause(
                field, effect, value=shown_time(float(events.own_times[row])), text=f"{field}: {when}"
            )
        place = layout.place_of[subject]
        if word is not None:
            return Cause(layout.names[place], effect, word=word)
        return Cause(layout.names[place], effect, value=_shown(events.value(row, place)))

    def stake(self, events: Batch, row: int, false_alarm: float, miss: float) -> Cause:
        """For a flag that nothing but the costs explains. Its effect is the log of their ratio."""
        layout = events.blocks[row].layout
        place = next((layout.places[name] for name in self._stake_fields if name in layout.places), ABSENT)
        field = "costs" if place == ABSENT else layout.names[place]
        effect = round(math.log(miss / false_alarm), EFFECT_DIGITS) if miss > false_alarm > 0 else 0.0
        text = f"{field}: {miss:,.2f} at stake, against {false_alarm:,.2f} for a false alarm"
        if any(name in self._private for name in self._stake_fields):
            return Cause(field, effect)
        return Cause(field, effect, value=_shown(events.value(row, place)), text=text)

    def rule(self, events: Batch, row: int, index: int) -> Cause:
        """A rule has no effect on the log-odds. It is put down to the first field that it reads."""
        rule, layout = self._rules[index], events.blocks[row].layout
        place = min(
            (layout.places[name] for name in rule.when.fields if name in layout.places), default=ABSENT
        )
        field = "rules" if place == ABSENT else layout.names[place]
        # A rule may spell out the very value that it looks for.
        is_private = any(name in self._private for name in rule.when.fields)
        text = f"rule {rule.name}" if is_private else f"rule {rule.name}: {rule.when.text}"
        return Cause(field, 0.0, value=_shown(events.value(row, place)), text=text)

    def _history(self, events: Batch, row: int, subject: int) -> tuple[str, str]:
        bag = events.features.history
        numbers = bag.values[bag.span(row)].tolist()
        wording = Wording(self._positive, in_events=self._counts_events or math.isnan(events.times[row]))
        return wording.of({feature: numbers[place] for feature, place in self._topics[subject].items()})


def _subject(feature: Feature) -> int:
    value = "" if feature.topic is Topic.REPORTS else feature.value
    return key_of(f"\0{feature.kind.key}\0{feature.topic.name}\0{value}")


def _shown(value: object) -> object:
    if isinstance(value, list):
        return (
            [_shown(item) for item in value[:_SHOWN_ITEMS]]
            if all(isinstance(i, str) for i in value)
            else len(value)
        )
    return value[:SHOWN_CHARACTERS] if isinstance(value, str) else value
