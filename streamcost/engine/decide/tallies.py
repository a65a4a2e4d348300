"""Finds the part of a string, or the item of a list, that has come with the most positives."""

import math
from typing import NamedTuple

import numpy as np

from streamcost.events.features import Bag
from streamcost.events.layout import FeatureField
from streamcost.events.lists import unquoted
from streamcost.events.parts import WITH, Part, parts_of, shapes_of
from streamcost.events.readings import category_key, category_texts
from streamcost.masking.text import STARS
from streamcost.model.categories import Categories
from streamcost.model.view import Encoder

_LEAST_SURPRISE = 5.0
"""A tally is told from this log-likelihood ratio on. Among a value's many parts, some are high by chance."""
_AS_TELLING = 0.8
"""Among those with this share of the highest risk, the one that is easiest to read is told."""
_MOST_ITEMS = 16
"""The parts of so many of a list's items are looked at."""
_DOMAIN, _ITEM, _WHOLE = "domain", "item", ""


class Tally(NamedTuple):
    """A part or an item, and the weighted counts of the events that have had it."""

    relation: str
    text: str
    positives: float
    events: float

    def sentence(self, field: str, positive: str) -> str:
        """The tally in an analyst's words.

        >>> Tally("starting with", "46.106", 14.2, 20.3).sentence("ip", "fraud")
        'ip starting with "46.106": 14 frauds in 20'
        """
        plain = {_DOMAIN: _DOMAIN, WITH: f"{WITH} {self.text}"}
        subject = plain.get(self.relation, f'{self.relation} "{self.text}"')
        return f"{field} {subject}: {round(self.positives):,} {positive}s in {round(self.events):,}"


def telling_tally(encoder: Encoder, field: FeatureField, value: object, shown: object) -> Tally | None:
    """The tally that tells most about a value, or None if the whole of it says as much.

    `shown` is the value as it may be shown. What that lacks is never named.
    """
    texts, visible = category_texts(value), category_texts(shown)
    relation = _ITEM if isinstance(unquoted(value), list) else _WHOLE
    wholes = [Part(relation, text) for text in texts if relation == _WHOLE or text in visible]
    found = _tallies(encoder.categories, field, wholes, [category_key(whole.text) for whole in wholes])
    if field.key in encoder.parts.varied:
        allowed = {part for text in visible[:_MOST_ITEMS] for part in parts_of(text, field.hint)}
        for text in texts[:_MOST_ITEMS]:
            parts, shapes = parts_of(text, field.hint), shapes_of(text)
            named = [_named(part, text) if part in allowed else part._replace(text=STARS) for part in parts]
            found += _tallies(encoder.parts.counts, field, named + shapes, [p.value for p in parts + shapes])
    enough = _AS_TELLING * max((risk for risk, _ in found), default=0.0)
    telling = [tally for risk, tally in found if risk >= enough]
    best = min(telling, key=lambda tally: tally.relation not in (_WHOLE, _ITEM, _DOMAIN), default=None)
    return best if best and best.relation != _WHOLE else None


def _tallies(
    counts: Categories, field: FeatureField, parts: list[Part], keys: list[int]
) -> list[tuple[float, Tally]]:
    """The risk and the tally of each part that has come with more positives than chance explains."""
    bag = Bag.of_sizes([len(keys)], np.full(len(keys), field.key, np.uint32), np.array(keys, np.uint32))
    risks, tallies = counts.risks_and_frequencies(bag)[0].tolist(), counts.counts_of(bag).tolist()
    rate = (counts.totals[1] + 1) / (counts.totals.sum() + 2)
    return [
        (risk, Tally(part.relation, part.text, positives, negatives + positives))
        for part, risk, (negatives, positives) in zip(parts, risks, tallies, strict=True)
        if _surprise(positives, rate * (negatives + positives)) >= _LEAST_SURPRISE
    ]


def _surprise(count: float, expected: float) -> float:
    """The Poisson log-likelihood ratio for a count that is higher than expected."""
    return count * math.log(count / expected) - (count - expected) if count > expected else 0.0


def _named(part: Part, text: str) -> Part:
    """The part, under an analyst's word for it if it is the domain of an address or a link."""
    domain = text.casefold().rpartition("@")[2] if "@" in text else text.casefold().partition("//")[2]
    is_domain = part.text == domain.partition("/")[0]
    return part._replace(relation=_DOMAIN) if is_domain else part
