"""The desk's view of the config: its settings and folder, and what it needs of the other sections."""

from pathlib import Path

from streamcost.config import Config
from streamcost.config.daemon import DeskSettings
from streamcost.config.names import canonical, suggestion
from streamcost.errors import ConfigError
from streamcost.events.records import DESK


def desk_settings(config: Config) -> DeskSettings:
    return config.desk or DeskSettings()


def desk_folder(config: Config) -> Path:
    return desk_settings(config).dir or config.state.dir / "desk"


def roles_of(field: str, config: Config) -> list[str]:
    """The fields that name the same entities as this one, itself included, in canonical spelling."""
    groups = (list(map(canonical, group)) for group in config.history.same)
    return next((group for group in groups if canonical(field) in group), [canonical(field)])


def check_config(config: Config) -> None:
    """Raise a ConfigError unless the desk can read this config's stream and write to it."""
    if files := config.files:
        if not config.http.ingest:
            raise ConfigError("the desk appends its verdicts to files.events; set http.ingest = true")
        if files.predictions == Path("-"):
            raise ConfigError("the desk follows files.predictions, which therefore has to be a file")
    elif not config.kafka:
        raise ConfigError("desk needs a [kafka] or a [files] section in the config")
    if any(DESK.topic in (source.topic, source.name) for source in config.labels.sources):
        raise ConfigError("labels.sources: 'desk' is the source of the desk's verdicts; rename the other")
    table = config.classes and config.classes.costs
    known = table.actions if table else None if config.classes else config.action_names
    for action in desk_settings(config).actions or ():
        if known and action not in known:
            raise ConfigError(f"desk.actions: there is no action {action!r}{suggestion(action, known)}")
