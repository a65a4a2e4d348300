"""streamcost forget: erase entities, or events by their ids. It prints and logs none of their values."""

import argparse
from pathlib import Path

from streamcost.cli.confirm import is_confirmed, require_room
from streamcost.cli.reach import Ask, reach, total
from streamcost.config import Config, load_config
from streamcost.config.names import canonical, suggestion
from streamcost.control.forget import erasure_of, erasure_of_lookalikes
from streamcost.control.requests import Preview, Reply
from streamcost.control.subjects import is_identifier, is_rounded, number_of, why_unfindable
from streamcost.desk import forgetting
from streamcost.desk.erasing import desk_erasure
from streamcost.errors import ConfigError, StateError
from streamcost.escaping import printable
from streamcost.events.personal import is_stored_as_its_issuer
from streamcost.events.scalars import spelled_out
from streamcost.report.summary import counted

_BY_ID = "Nothing was changed. Name those events by their ids"


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    subjects = [_subject(text, config) for text in arguments.subjects]
    erasure, at_desk = erasure_of(subjects, config), desk_erasure(subjects, config)
    with reach(config, arguments) as ask:
        previews = ask(Preview(erasure))
        _check_fields(subjects, config, previews, ask)
        _check_numbers(subjects, config, ask)
        require_room(previews)
        what = _described(previews) if previews else "whatever the workers hold of that"
        print(
            f"This erases {what}." if what else "The state holds no history and no event of that.", flush=True
        )
        if held := forgetting.count_at_desk(at_desk, config):
            print(
                f"The desk holds {counted(held, 'event')} of that, with any cases and verdicts.", flush=True
            )
        # With nothing to count it goes on unasked, since the model and the free pages may hold more.
        # In a group, so may a worker that has not replied.
        may_take_events = what or held or (config.kafka and config.kafka.lessons)
        if arguments.dry_run or (may_take_events and not is_confirmed(arguments)):
            print("Nothing was changed.")
            return
        replies = ask(erasure)
    if not replies:
        print("The request is in the group's log.")
    elif erased := _described(replies):
        print(f"Erased {erased}.")
    if told := forgetting.forget_at_desks(at_desk, config, arguments.wait):
        print(told)
    print(printable(_what_remains(config, has_desk=bool(told))), flush=True)
    if failure := next((reply.wipe_failure for reply in replies if reply.wipe_failure), None):
        raise StateError(
            f"old copies in the state's files could not be overwritten: {failure}; run this again"
        )
    if not all(reply.is_wiped for reply in replies):
        raise StateError(
            "another program is reading the state, so its files still hold old copies, and so will a backup "
            "that is under way. A daemon overwrites them as soon as that ends; run this again to make sure"
        )


def _subject(text: str, config: Config) -> tuple[str, str]:
    field, _, value = text.partition("=")
    if not field or not spelled_out(value):
        raise ConfigError("name what to forget as FIELD=VALUE, such as customer=c-1042 or id=t-77")
    cause = why_unfindable(field, value, config)
    if cause and canonical(field) in map(canonical, config.ledger.by):
        print(
            printable(f"{field!r} {cause}, so only the ledger's name is found. Name its events by their ids.")
        )
    elif cause:
        hint = suggestion(field, _named_fields(config) - {canonical(field)})
        raise ConfigError(f"no event can be found by {field!r}, which {cause}{hint}. {_BY_ID}")
    return field, value


def _check_fields(subjects: list[tuple[str, str]], config: Config, previews: list[Reply], ask: Ask) -> None:
    """Refuse a field that no event is known to have.

    A misspelt field, or an object's name, would erase nothing, and look like an entity never seen.
    """
    known = _named_fields(config).union(*(reply.fields for reply in previews))
    known -= {name[:end] for name in known for end, character in enumerate(name) if character == "."}
    for field in dict.fromkeys(field for field, _ in subjects):
        if canonical(field) in known or is_identifier(field, config):
            continue
        # A field that few events have is known only by them.
        if not _described(ask(Preview(erasure_of([s for s in subjects if s[0] == field], config)))):
            raise ConfigError(
                f"{field!r} is not the id, a key of the history or a usual field of the events, and none "
                f"was found with that value{suggestion(field, known)}"
            )


def _check_numbers(subjects: list[tuple[str, str]], config: Config, ask: Ask) -> None:
    """Refuse a long number. It is stored rounded, so erasing by it would take other people's events too."""
    for field, value in subjects:
        if is_identifier(field, config) or not is_rounded(number := number_of(value, config)):
            continue
        if is_stored_as_its_issuer(field, value):  # The lookalikes are other cards; a category tells which.
            continue
        previews = ask(Preview(erasure_of_lookalikes(field, number)))
        if not previews or _described(previews):
            raise ConfigError(
                f"{field!r} is stored as a number of about seven digits, which cannot tell that value from "
                f"its neighbours. {_BY_ID}; for later events, list the field in event.categories"
            )


def _named_fields(config: Config) -> set[str]:
    event = config.event
    named = [event.id, *config.history.key_fields, *event.categories, *event.private, *config.output.copy]
    return set(map(canonical, [*named, *config.ledger.by, *(event.features or ())]))


def _described(replies: list[Reply]) -> str:
    """What the replies remove, in words; empty if there is nothing."""
    removal = total(replies)
    counts = {"history row": removal.entities, "event": removal.events, "waiting label": removal.labels}
    counts |= {"kept lesson": removal.lessons, "named ledger value": removal.segments}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _what_remains(config: Config, *, has_desk: bool) -> str:
    places = []
    if files := config.files:
        paths = (files.events, files.predictions, files.dead_letters)
        places += [f"the file {path}" for path in paths if path != Path("-")]
    if config.kafka:
        places.append("Kafka's topics")
    erased = "the state and the desk are" if has_desk else "the state is"
    return f"Only {erased} erased. What is in {', '.join(places) or 'your files'} or a backup remains there."
