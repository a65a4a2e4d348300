"""The check that a saved state can be used with a changed config."""

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.errors import ConfigError
from streamcost.events.embeddings import Embedder
from streamcost.model.saved import Snapshot

QUESTION, _YES_OR_NO = "the question", "yes or no"
"""Part of the state format."""


def binding_settings(config: Config) -> Snapshot:
    """The settings that shaped what was learned. Any other, such as a cost or a threshold, just applies."""
    return {
        QUESTION: "[classes]" if config.classes else "[tags]" if config.tags else _YES_OR_NO,
        "event.text": sorted(map(canonical, config.event.text)),
        "model.voters": sorted(set(config.model.voters)),
        "costing.learner": config.costing.learner,
        "costing.parameters": config.costing.parameters,
        "costing.members": config.costing.members,
    }


def check_compatible(config: Config, saved: Snapshot) -> None:
    saved = {QUESTION: _YES_OR_NO} | saved
    for key, value in binding_settings(config).items():
        # The voter of vectors can join a model at any time.
        if saved[key] != value and not (key == "model.voters" and value == [*saved[key], "vectors"]):
            raise ConfigError(
                f"{key} is {value!r}, but the state was learned with {saved[key]!r}; "
                "put it back, or start from an empty state directory"
            )


def embeddings_of(embedder: Embedder | None) -> Snapshot | None:
    """The state's record of a model of embeddings."""
    return {"name": embedder.name, "digest": embedder.digest} if embedder else None


def same_embeddings(given: Snapshot | None, saved: Snapshot | None) -> Snapshot | None:
    """The record to keep. Embeddings can be switched on or off, but not changed for others."""
    if given and saved and given["digest"] != saved["digest"]:
        raise ConfigError(
            f"model.embeddings is {given['name']!r} ({given['digest']}), but the state was learned with "
            f"{saved['name']!r} ({saved['digest']}); put that back, or start from an empty state directory"
        )
    return given or saved
