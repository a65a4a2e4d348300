"""streamcost undo: take out the labels that arrived in a span of stream time."""

import argparse
import math

from streamcost.cli.confirm import is_confirmed, require_room
from streamcost.cli.options import stream_time
from streamcost.cli.reach import reach, total
from streamcost.config import Config, load_config
from streamcost.config.names import suggestion
from streamcost.control.requests import Preview, Reply
from streamcost.engine.undo.amendments import Removal, Undo
from streamcost.errors import ConfigError, StateError
from streamcost.escaping import printable
from streamcost.events.times import shown_time
from streamcost.report.summary import counted


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    until = stream_time("--until", arguments.until, config) if arguments.until else math.inf
    since, source, labels = stream_time("--since", arguments.since, config), arguments.source, config.labels
    within = {labels.name_of(each) for each in labels.sources if each.topic == source} - {source}
    undo = Undo(since=since, until=until, source=source, sources_within=sorted(within))
    if undo.until <= undo.since:
        raise ConfigError("--until has to be later than --since")
    if not config.state.undo:
        raise ConfigError('state.undo is "0s", so nothing has been kept for an undo')

    with reach(config, arguments) as ask:
        previews = ask(Preview(undo))
        _check(undo, config, previews)
        if previews and not (total(previews).labels or total(previews).lessons):
            now = max(
                (reply.stream_time for reply in previews if reply.stream_time is not None), default=None
            )
            print(printable(f"No label arrived {_span(undo)}. The stream's time is {shown_time(now)}."))
            return
        require_room(previews)
        what = _described(total(previews), config) if previews else "every label"
        print(printable(f"This removes {what}, which arrived {_span(undo)}."), flush=True)
        if previews:
            for line in _consequences(total(previews)):
                print(f"  {line}", flush=True)
        if arguments.dry_run or not is_confirmed(arguments):
            print("Nothing was changed.")
        elif replies := ask(undo):
            print(f"Removed {_described(total(replies), config)}.")
        else:
            print("The undo is in the group's log.")


def _check(undo: Undo, config: Config, previews: list[Reply]) -> None:
    known = {*config.labels.topics, *(source for reply in previews for source in reply.sources)}
    known |= set(map(config.labels.name_of, config.labels.sources))
    known |= {config.kafka.events} if config.kafka else set()
    if undo.source is not None and undo.source not in known:
        hint = suggestion(undo.source, known) or f"; the sources are {', '.join(sorted(known)) or 'none'}"
        raise ConfigError(f"--source: no labels have come from {undo.source!r}{hint}")
    if (reach := max((reply.reach for reply in previews), default=-math.inf)) == math.inf:
        raise StateError("this state has kept nothing for an undo yet; nothing was changed")
    if undo.since < reach:
        raise StateError(
            f'state.undo = "{config.state.undo}" reaches back only to {shown_time(math.ceil(reach))}; '
            "nothing was changed. For an earlier time, replay the right labels into a new state"
        )


def _span(undo: Undo) -> str:
    since, source = shown_time(undo.since), "" if undo.source is None else f"from {undo.source} "
    return source + (
        f"since {since}" if undo.until == math.inf else f"between {since} and {shown_time(undo.until)}"
    )


def _described(removal: Removal, config: Config) -> str:
    labels = counted(removal.labels, "label")
    return labels if config.classes else f"{labels} ({removal.positives:,} positive)"


def _consequences(removal: Removal) -> list[str]:
    return [
        f"model:   {counted(removal.lessons, 'lesson')}; it learns the others again",
        f"history: {counted(removal.reports, 'report')}",
        f"ledger:  {counted(removal.bookings, 'event')}",
    ]
