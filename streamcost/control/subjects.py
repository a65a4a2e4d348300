"""The subjects of an erasure, each a field and a value, and whether the state can find their events."""

import math

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.events.ages import looks_like_date
from streamcost.events.features import LARGEST, key_of
from streamcost.events.layout import Roles
from streamcost.events.scalars import read_amount, spelled_out
from streamcost.history.recent import Operand

_EXACT_BELOW = 2**24
"""From here on, a float32 stands for several whole numbers."""
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def is_identifier(field: str, config: Config) -> bool:
    """Whether the field is the id or one that the history hashes, whatever its values are."""
    queries = config.queries()
    keys = [*config.history.key_fields, *(query.key for query in queries)]
    keys += [operand.field for operand in map(Operand.of, queries) if operand and operand.is_marked]
    return canonical(field) in (canonical(config.event.id), *keys)


def why_unfindable(field: str, value: str, config: Config) -> str | None:
    """Why no stored event can be told to have that value, if that is so."""
    roles, name = Roles(config), canonical(field)
    if is_identifier(field, config):
        return None
    if not roles.is_feature(name, is_kafka_part=name.startswith("@")):
        return "is not stored with the events, being neither a feature nor a key of the history"
    if name in roles.text:
        return "is stored only as counts of words"
    if name not in roles.categories and (name in roles.dates or looks_like_date(value)):
        return "is a date, and is stored only as its age at each event"
    return None


def number_of(value: str, config: Config) -> float:
    """The number that an event with this value has as a feature, or NaN."""
    text = spelled_out(value)
    return _TRUTH_VALUES.get(text, read_amount(text, config.input.decimal))


def is_exact(number: float) -> bool:
    """Whether a float32, as which features are stored, tells this number from its neighbours."""
    return abs(number) < _EXACT_BELOW and float(str(np.float32(number))) == number


def is_rounded(number: float) -> bool:
    """Whether a number is finite, and shares its float32 with others."""
    return math.isfinite(number) and not is_exact(number)


def number_hash(field: str, number: float) -> int:
    """The field's key, and the bits of the float32."""
    stored = np.float32(min(max(number, -LARGEST), LARGEST))
    return key_of(canonical(field)) << 32 | int(stored.view(np.uint32))
