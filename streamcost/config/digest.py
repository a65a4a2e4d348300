"""The digest by which a prediction names the settings that decided it."""

import hashlib

import msgspec

from streamcost.config.lists import ValueList
from streamcost.config.settings import Config

DIGITS = 12
_DECIDING = (
    "seed", "event", "costs", "labels", "history", "decision", "actions", "rules", "lists", "model",
    "costing", "bmpm",
)  # fmt: skip


def digest_of(config: Config) -> str:
    """It does not depend on paths, topics of events, comments, or whether a default is written out."""
    settings = {name: getattr(config, name) for name in _DECIDING}
    encoded = msgspec.json.encode(settings, enc_hook=_described, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:DIGITS]


def _described(value: object) -> str:
    return value.digest if isinstance(value, ValueList) else repr(value)
