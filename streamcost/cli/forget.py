"""streamcost forget: erase entities, or events by their ids. It prints and logs none of their values."""

import argparse
from pathlib import Path

from streamcost.cli.reach import reach, total
from streamcost.config import Config, load_config
from streamcost.config.names import canonical, suggestion
from streamcost.control.forget import erasure_of
from streamcost.errors import ConfigError, StateError
from streamcost.events.scalars import spelled_out
from streamcost.report.summary import counted
from streamcost.state.store import FILE_NAME, Store


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    known = _known_fields(config, arguments.state or config.state.dir)
    subjects = [_subject(text, known) for text in arguments.subjects]
    with reach(config, arguments) as ask:
        replies = ask(erasure_of(subjects, config))
    removal = total(replies)
    counts = {"history row": removal.entities, "event": removal.events, "waiting label": removal.labels}
    counts["kept lesson"] = removal.lessons
    if not replies:
        print("The request is in the group's log.")
    elif any(counts.values()):
        print(f"Erased {', '.join(counted(count, noun) for noun, count in counts.items() if count)}.")
    else:
        print("The state holds no history and no event of that.")
    if not all(reply.is_wiped for reply in replies):
        raise StateError(
            "another program is reading the state, so its files still hold old copies; run this again"
        )


def _subject(text: str, known: set[str]) -> tuple[str, str]:
    field, _, value = text.partition("=")
    if not field or not spelled_out(value):
        raise ConfigError("name what to forget as FIELD=VALUE, such as customer=c-1042 or id=t-77")
    if canonical(field) not in known:
        raise ConfigError(
            f"{field!r} is not the id, a key of the history or an event's field{suggestion(field, known)}"
        )
    return field, value


def _known_fields(config: Config, directory: Path) -> set[str]:
    """A misspelt field would erase nothing, and look like an entity that was never seen."""
    event = config.event
    named = [event.id, *config.history.key_fields, *event.categories, *event.private, *config.output.copy]
    named += event.features or ()
    if (directory / FILE_NAME).exists():
        with Store.read(directory) as store:
            named += saved.engine["checkup"]["usual_fields"] if (saved := store.load()) else ()
    return set(map(canonical, named))
