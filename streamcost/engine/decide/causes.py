"""Puts what made an event score high into a `Cause` that a person can read."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.privacy import ENCODED, HIDDEN, Privacy
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.engine.decide.tallies import telling_tally
from streamcost.events.batch import Batch
from streamcost.events.derived import DAY_OF_WEEK, HOUR_OF_DAY, hour_and_weekday
from streamcost.events.extract import as_text
from streamcost.events.features import key_of
from streamcost.events.layout import ABSENT
from streamcost.events.lists import scalars_in, unquoted
from streamcost.events.mail import plain_text
from streamcost.events.readings import numbers_in
from streamcost.events.records import Cause
from streamcost.events.text import words_in
from streamcost.events.times import shown_time
from streamcost.history.features import Feature, FeatureGroup
from streamcost.history.history import History
from streamcost.history.wording import Wording
from streamcost.masking.names import hint_of
from streamcost.masking.text import STARS, masked
from streamcost.model.view import Encoder

EFFECT_DIGITS = 3
SHOWN_CHARACTERS, _SHOWN_ITEMS = 100, 10
_TALLIES = ("count", "total", "distinct", "reports")
"""The history's functions whose answers a rule's reason shows. A previous value may be personal data."""
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Describer:
    """Makes the causes of a flag, with their values masked.

    A *subject* is the key of a field, of a feature that is derived from one, or of a group of the history.
    """

    def __init__(self, config: Config, history: History) -> None:
        self._counts_events = history.plan.counts_events
        self.history_subjects = np.array(list(map(_subject, history.maker.features)), np.uint32)
        """The subject of each of the history's features."""
        self._topics: dict[int, dict[Feature, int]] = {}
        """Each subject's features, and their places among an event's."""
        for place, feature in enumerate(history.maker.features):
            self._topics.setdefault(_subject(feature), {})[feature] = place
        self._positive = "fraud" if config.labels.has_silent_negatives else "positive"
        self._rules, self._privacy = config.rules, Privacy(config)
        self._keys, self._places = config.history.key_fields, config.history.places
        self._queries = config.queries()
        self._decimal = config.input.decimal
        formula = config.costs.false_negative or config.costs.importance
        self._cost_fields = sorted(formula.fields) if formula else [DEFAULT_COST_FIELDS[0]]

    def discreet(self, cause: Cause) -> Cause:
        """Reduce a private field's cause to its name, and what the history or a rule says about it."""
        field = masked(cause.field)  # An object's keys may be personal data too.
        if cause.field not in self._privacy:
            return replace(cause, field=field)
        is_general = (
            cause.text and not cause.word and (cause.effect == 0 or canonical(cause.field) in self._keys)
        )
        return Cause(field, cause.effect, text=cause.text if is_general else None)

    def masked_again(self, cause: Cause) -> Cause:
        """A stored cause as the present config would show it."""
        if self._privacy.is_public(cause.field):
            return cause
        value, word = (self._privacy.shown(cause.field, each) for each in (cause.value, cause.word))
        return self.discreet(replace(cause, value=value, word=word, text=cause.text and masked(cause.text)))

    def cause(self, events: Batch, row: int, subject: int, effect: float) -> Cause:
        layout = events.blocks[row].layout
        if subject in self._topics:
            field, text = self._history(events, row, subject)
            if (feature := next(iter(self._topics[subject]))).group is FeatureGroup.APART:
                # No coordinate is shown, and with a private one no distance either.
                private = (name for name in self._coordinates(feature) if name in self._privacy)
                return Cause(next(private, field), effect, text=text)
            place = layout.places.get(canonical(field), ABSENT)
            return Cause(field, effect, value=self._value(events, row, place), text=text)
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
        summary = self._list_summary(events, row, place)
        return Cause(layout.names[place], effect, value=self._value(events, row, place), text=summary)

    def words(self, events: Batch, row: int, subject: int, effects: Mapping[str, float]) -> list[Cause]:
        """The causes for several words of one text, which is then masked only once."""
        layout = events.blocks[row].layout
        place = layout.place_of[subject]
        shown = zip(self._words(events, row, place, list(effects)), effects.values(), strict=True)
        return [Cause(layout.names[place], effect, word=word) for word, effect in shown]

    def category(self, events: Batch, row: int, subject: int, effect: float, encoder: Encoder) -> Cause:
        """The cause for a string or a list. It has the part or item that tells most as its `word`."""
        layout = events.blocks[row].layout
        place = layout.place_of[subject]
        field, value = layout.names[place], events.value(row, place)
        shown = self._privacy.shown(field, value)
        cause = Cause(field, effect, value=_cut(shown))
        if shown in (HIDDEN, ENCODED) or not (
            tally := telling_tally(encoder, layout.fields[place], value, shown)
        ):
            return cause
        tally = tally._replace(text=tally.text[:SHOWN_CHARACTERS])
        return replace(cause, word=tally.text, text=tally.sentence(masked(field), self._positive))

    def vector(self, events: Batch, row: int, subject: int, effect: float) -> Cause:
        """The cause for a vector. An embedding has no field of its own, and is put down to the first text."""
        layout = events.blocks[row].layout
        field = layout.names[layout.place_of[subject] if subject in layout.place_of else layout.text[0]]
        return Cause(
            field, effect, text=f"{masked(field)}: as a whole, it resembles earlier {self._positive}s"
        )

    def by_costs(self, events: Batch, row: int, false_alarm: float, miss: float) -> Cause:
        """The cause of a flag that nothing but the costs explains. Its effect is the log of their ratio."""
        layout = events.blocks[row].layout
        place = next((layout.places[name] for name in self._cost_fields if name in layout.places), ABSENT)
        field = "costs" if place == ABSENT else layout.names[place]
        effect = round(math.log(miss / false_alarm), EFFECT_DIGITS) if miss > false_alarm > 0 else 0.0
        text = f"{field}: {miss:,.2f} at stake, against {false_alarm:,.2f} for a false alarm"
        if any(name in self._privacy for name in self._cost_fields):
            return Cause(field, effect)
        return Cause(field, effect, value=self._value(events, row, place), text=text)

    def rule(self, events: Batch, row: int, index: int) -> Cause:
        """The cause of a rule's flag, put down to the first field that it reads. It has an effect of 0."""
        rule, layout = self._rules[index], events.blocks[row].layout
        place = min(
            (layout.places[name] for name in rule.when.fields if name in layout.places), default=ABSENT
        )
        field = "rules" if place == ABSENT else layout.names[place]
        # A rule may spell out the very value that it looks for.
        text = f"rule {rule.name}"
        if not any(name in self._privacy for name in rule.when.fields):
            is_public = all(map(self._privacy.is_public, rule.when.fields))
            text += f": {rule.when.text if is_public else masked(rule.when.text, hint_of(field))}"
            answers = dict(zip(self._queries, events.answers[row].tolist(), strict=False))
            found = (
                f"{query.text} is {round(answers[query], 2):,.15g}"
                for query in rule.when.queries
                if query.function in _TALLIES and not math.isnan(answers.get(query, math.nan))
            )
            text = "; ".join([text, *found])
        return Cause(field, 0.0, value=self._value(events, row, place), text=text)

    def _value(self, events: Batch, row: int, place: int) -> object:
        """A value for display, masked before it is cut, since half a card number is not recognised."""
        if place == ABSENT:
            return None
        return _cut(self._privacy.shown(events.blocks[row].layout.names[place], events.value(row, place)))

    def _list_summary(self, events: Batch, row: int, place: int) -> str | None:
        """A list's length, and the total of those of its numbers that may be shown."""
        field, value = events.blocks[row].layout.names[place], unquoted(events.value(row, place))
        if not isinstance(value, list) or field in self._privacy:
            return None
        text = f"{masked(field)}: {len(value):,} item{'' if len(value) == 1 else 's'}"
        if numbers := numbers_in(
            scalars_in(self._privacy.shown(field, value)), hint_of(field), self._decimal
        ):
            text += f", from {min(numbers):,.10g} to {max(numbers):,.10g}, in all {sum(numbers):,.10g}"
        return text

    def _words(self, events: Batch, row: int, place: int, words: Sequence[str]) -> list[str]:
        """Words for display. Each is masked unless the masked text still has it."""
        value = _decoded(events.value(row, place))
        shown = self._privacy.shown(events.blocks[row].layout.names[place], value)
        if shown == value or all(_is_untouched(word, value, shown) for word in words):
            return list(words)
        visible = words_in(as_text(shown))
        return [
            word if word in visible else STARS if masked(word) == word else masked(word) for word in words
        ]

    def _coordinates(self, distance: Feature) -> list[str]:
        latitudes = distance.kind.fields[0], distance.value
        return [name for place in self._places if place[0] in latitudes for name in place]

    def _history(self, events: Batch, row: int, subject: int) -> tuple[str, str]:
        bag = events.features.history
        numbers = bag.values[bag.span(row)].tolist()
        wording = Wording(self._positive, in_events=self._counts_events or math.isnan(events.times[row]))
        return wording.of({feature: numbers[place] for feature, place in self._topics[subject].items()})


def _subject(feature: Feature) -> int:
    value = "" if feature.group is FeatureGroup.REPORTS else feature.value
    return key_of(f"\0{feature.kind.key}\0{feature.group.name}\0{value}")


def _is_untouched(word: str, value: object, shown: object) -> bool:
    """Whether masking has left every occurrence of a word. This is much quicker than splitting the text."""
    if not (isinstance(value, str) and isinstance(shown, str)) or shown in (HIDDEN, ENCODED):
        return False
    return word.isalpha() and 0 < value.lower().count(word) == shown.lower().count(word)


def _decoded(value: object) -> object:
    """A text field's value without the markup or the encoding that would hide personal data from masking."""
    if isinstance(value, list):
        return list(map(_decoded, value))
    return plain_text(value) if isinstance(value, str) else value


def _cut(value: object) -> object:
    if isinstance(value, list):
        return (
            [_cut(item) for item in value[:_SHOWN_ITEMS]]
            if all(isinstance(i, str) for i in value)
            else len(value)
        )
    return value[:SHOWN_CHARACTERS] if isinstance(value, str) else value
