"""Carries out a command's request on an engine, whichever way it came."""

from collections.abc import Callable, Sequence

import msgspec

from streamcost.control.explain import explanation
from streamcost.control.forget import erase_everywhere
from streamcost.control.ledger import excerpt_of
from streamcost.control.requests import Explain, Preview, Reply, Request
from streamcost.engine import Engine
from streamcost.engine.labels.join import Join
from streamcost.engine.ledger.excerpt import LedgerQuery
from streamcost.engine.undo.amendments import Amendment, Erasure, Removal, Undo
from streamcost.engine.undo.sweep import Pause, no_pause
from streamcost.monitor.label_anomalies import LabelAnomalyDetector
from streamcost.monitor.values import ValueCheck
from streamcost.state.amendments import with_amendment
from streamcost.state.stored_engine import StoredEngine


def carry_out(
    request: Request,
    stored: StoredEngine,
    engine: Engine,
    joins: Sequence[Join],
    pause: Pause,
    log_offset: int | None = None,
) -> Reply:
    """Carry out a request on an engine that the caller holds. An event to explain is sought in `joins`.

    `log_offset` is the request's place in a group's log. An amendment lasts with the next checkpoint, and
    none may be taken during a `pause`.
    """
    partitions = engine.assignment.partitions
    reply = Reply(
        reach=max(engine.task.training.trained.reach, engine.journal.lost_until),
        stream_time=engine.now,
        sources=stored.monitors[LabelAnomalyDetector].sources,
        partitions=sorted(partitions),
        fields=stored.monitors[ValueCheck].usual_fields,
    )
    if isinstance(request, Explain):
        reply.explanation = explanation(request.key, stored, engine, joins)
    elif isinstance(request, LedgerQuery):
        reply.excerpt = excerpt_of(request, engine, stored.monitors, engine.task.days.store)
    elif isinstance(request, Preview):
        removal = reply.removal = _removal(request.amendment, stored, engine, pause, is_preview=True)
        relearns = isinstance(request.amendment, Undo)
        reply.bytes_lacking = stored.store.bytes_lacking(
            events=removal.events + removal.labels,
            lessons=removal.lessons,
            entities=removal.entities,
            models=relearns,
        )
    else:
        # A stopped worker erases at once, and takes note when it meets the same request in the log.
        is_noted = log_offset is not None or not engine.route.is_shared
        if is_noted:
            request = _numbered(request, stored, engine, log_offset)
        stored.changed = True
        reply.removal = _removal(request, stored, engine, pause, is_preview=False)
        if is_noted:  # Only now, since lessons that were made during the pauses may still be struck.
            _note(request, engine)
        engine.task.training.amend(request, pause)
        if isinstance(request, Erasure):
            stored.wipe_at_next_save(request)
    return reply


def serve(
    request: Request, stored: StoredEngine, checkpoint: Callable[[], None], pause: Pause = no_pause
) -> Reply:
    """Carry out a request on an engine that has the whole stream. A checkpoint makes an amendment atomic."""
    if isinstance(request, Amendment):
        checkpoint()  # So that the stored positions say which records came before it.
    with stored.reading() as engine:
        reply = carry_out(request, stored, engine, engine.assignment.joins(), pause)
    if isinstance(request, Amendment):
        checkpoint()
        note_wipe(reply, stored)
    return reply


def note_wipe(reply: Reply, stored: StoredEngine) -> None:
    """After the checkpoint: say whether the files are wiped, and what failed if not."""
    reply.is_wiped, reply.wipe_failure = stored.is_wiped, stored.wipe_failure


def _numbered(
    amendment: Amendment, stored: StoredEngine, engine: Engine, log_offset: int | None
) -> Amendment:
    """Give an amendment its number and its place in the input, and put it on record."""
    positions = stored.positions if log_offset is None else amendment.ends
    ends = {source: offset for source, offset in positions.items() if isinstance(offset, int)}
    # One that a worker has missed comes again with its number, perhaps after later ones.
    missed = amendment.number if log_offset is not None else 0
    number = missed or 1 + max(log_offset or 0, engine.task.training.amended)
    amendment = msgspec.structs.replace(amendment, number=number, ends=ends)
    stored.amendments = with_amendment(stored.amendments, amendment, positions)
    return amendment


def _note(amendment: Amendment, engine: Engine) -> None:
    engine.task.training.note(amendment)
    for partition in engine.assignment.partitions.values():
        partition.amended = max(partition.amended, amendment.number)


def _removal(
    amendment: Amendment, stored: StoredEngine, engine: Engine, pause: Pause, *, is_preview: bool
) -> Removal:
    if isinstance(amendment, Erasure):
        return erase_everywhere(amendment, stored, engine, pause, is_preview=is_preview)
    partitions = [partition for _, partition in sorted(engine.assignment.partitions.items())]
    undoing = engine.undoing(amendment, pause, is_preview=is_preview)
    removal = undoing.everywhere(partitions, engine.journal, engine.kept)
    if not is_preview:
        stored.monitors.undo(amendment, removal)
    return removal
