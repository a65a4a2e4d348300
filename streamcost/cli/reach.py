"""Finds the engines that a command is for: a running daemon, a group of workers, or a state at rest."""

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from streamcost.cli.amendment_note import update_run_note
from streamcost.config import Config
from streamcost.control import mailbox
from streamcost.control.requests import Explain, Preview, Reply, Request
from streamcost.control.service import note_wipe, serve
from streamcost.engine.undo.amendments import Amendment, Erasure, Removal
from streamcost.errors import ConfigError, StateInUse
from streamcost.group.asking import GroupClient, connect_to_group
from streamcost.group.core import WorkerCore
from streamcost.opening import open_at_rest
from streamcost.state.store import FILE_NAME
from streamcost.state.stored_engine import StoredEngine

log = logging.getLogger(__name__)

Ask = Callable[[Request], list[Reply]]
_STOPPED_GROUP_SECONDS = 5.0
"""How long the others get to reply if the worker whose state is at hand is not running."""


@contextmanager
def reach(config: Config, arguments: argparse.Namespace) -> Iterator[Ask]:
    directory = arguments.state or config.state.dir
    is_group = config.kafka is not None and config.kafka.lessons is not None
    with ExitStack() as stack:
        stored = core = None
        try:
            if arguments.state or not is_group or (directory / FILE_NAME).exists():
                stored, core = stack.enter_context(open_at_rest(config, directory))
        except StateInUse:
            if not is_group:
                yield lambda request: [mailbox.ask(directory, request)]
                return
        if stored and not core:
            had = stored.amendments
            yield lambda request: [serve(request, stored, lambda: stored.save({}))]
            if stored.amendments != had:
                update_run_note(config, stored)
        elif is_group:
            patience = min(arguments.wait, _STOPPED_GROUP_SECONDS) if stored else arguments.wait
            yield _Group(lambda: stack.enter_context(connect_to_group(config)), patience, stored, core).ask
        else:
            raise ConfigError(f"the state in {directory} is a worker's; give the config of its group")


class _Group:
    """Sends requests to a group, and applies them to a stopped worker's state if that is at hand."""

    def __init__(
        self,
        connect: Callable[[], GroupClient],
        patience: float,
        stored: StoredEngine | None,
        core: WorkerCore | None,
    ) -> None:
        self._connect, self._patience, self._stored, self._core = connect, patience, stored, core
        self._client: GroupClient | None = None

    def ask(self, request: Request) -> list[Reply]:
        replies = []
        # An undo has to take its place among the lessons, so even this worker takes it from the log.
        subject = request.amendment if isinstance(request, Preview) else request
        if self._stored and self._core and isinstance(subject, Explain | Erasure):
            replies.append(self._core.commands.carry_out(request))
            if replies[0].settles_explanation:
                return replies
            if isinstance(request, Erasure):
                self._stored.save({})
                note_wipe(replies[0], self._stored)
        self._client = self._client or self._connect()
        replies += (answered := self._client.ask(request, self._patience))
        if not answered:
            self._patience = 0
        is_found = any(reply.settles_explanation for reply in answered)  # Then no other was waited for.
        if not is_found and (unserved := self._client.unserved(answered)):
            later = "; each worker applies it as soon as it runs" if isinstance(request, Amendment) else ""
            log.warning("no worker has replied for partitions %s%s", ", ".join(map(str, unserved)), later)
        return replies


def total(replies: list[Reply]) -> Removal:
    """Combine the workers' counts. Each has all the lessons and the history, but only its own events."""
    combine: dict[str, Callable[[list[int]], int]] = dict.fromkeys(Removal.__struct_fields__, sum)
    combine |= dict.fromkeys(("lessons", "entities", "segments"), max)
    return Removal(
        **{name: how([0, *(getattr(r.removal, name) for r in replies)]) for name, how in combine.items()}
    )
