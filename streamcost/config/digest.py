"""The digest by which a prediction names the settings that decided it."""

import hashlib
from collections.abc import Iterable
from pathlib import PurePath

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from streamcost.config.duration import Span
from streamcost.config.lists import ValueList
from streamcost.config.settings import VOTERS, Config

DIGITS = 12
_DECIDING = (
    "seed", "event", "costs", "labels", "history", "decision", "actions", "rules", "lists", "model",
    "costing", "bmpm", "fields", "classes", "tags",
)  # fmt: skip
_DECIDING_INPUT = ("decimal", "time_unit", "time_zones")
"""The keys of [input] that say what a value means."""


def digest_of(config: Config) -> str:
    """A short hash of the settings that affect decisions.

    It does not depend on paths, topics of events, comments, or whether a default is written out.
    """
    meanings = {f"input.{key}": getattr(config.input, key) for key in _DECIDING_INPUT}
    config = _without_unset_additions(config)
    event = replace(config.event, public=UNSET)  # It decides nothing.
    sections = {name: getattr(config, name) for name in _DECIDING if getattr(config, name) is not UNSET}
    return _digest(sections | {"event": event} | meanings)


def digests_by_key(config: Config, sections: Iterable[str] = _DECIDING) -> dict[str, str]:
    """A digest for each key of these sections, to tell in which keys two configs differ."""
    config, digests = _without_unset_additions(config), dict[str, str]()
    for name in sections:
        section = getattr(config, name)
        entries = msgspec.structs.asdict(section) if isinstance(section, msgspec.Struct) else section
        if isinstance(entries, dict):
            digests |= {
                f"{name}.{key}": _digest(value) for key, value in entries.items() if value is not UNSET
            }
        elif section is not UNSET:
            digests[name] = _digest(section)
    return digests


def _without_unset_additions(config: Config) -> Config:
    """Leave out the unset keys that earlier releases lacked, so that an upgrade changes no digest."""
    event, labels = config.event, config.labels
    sources = tuple(
        replace(each, name=each.name or UNSET, kind=each.kind or UNSET) for each in labels.sources
    )
    event = replace(
        event, **{key: getattr(event, key) or UNSET for key in ("public", "blocked", "unlabelled")}
    )
    history = replace(
        config.history, same=config.history.same or UNSET, places=config.history.places or UNSET
    )
    # A voter of vectors changes nothing without any, and where a model's folder lies never does.
    voters, embeddings = config.model.voters, config.model.embeddings
    model = replace(
        config.model,
        voters=voters[:-1] if voters == VOTERS else voters,
        embeddings=PurePath(embeddings).name if embeddings else UNSET,
    )
    decision = replace(config.decision, ask_rate=config.decision.ask_rate or UNSET)
    labels = replace(labels, sources=sources)
    config = replace(config, classes=config.classes or UNSET, tags=config.tags or UNSET)
    return replace(config, event=event, history=history, model=model, decision=decision, labels=labels)


def _digest(settings: object) -> str:
    encoded = msgspec.json.encode(settings, enc_hook=_described, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:DIGITS]


def _described(value: object) -> str:
    if isinstance(value, Span):
        return f"{value} events" if value.counts_events else f"{value} s"
    return value.digest if isinstance(value, ValueList) else repr(value)
