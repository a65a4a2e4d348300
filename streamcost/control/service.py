"""Carries out a command's request on an engine, whichever way it came."""

from collections.abc import Callable, Sequence

import msgspec

from streamcost.control.explain import explanation
from streamcost.control.forget import erase
from streamcost.control.requests import Explain, Preview, Removal, Reply, Request
from streamcost.control.undo import Undoing
from streamcost.engine import Engine
from streamcost.engine.amendments import Amendment, Undo
from streamcost.engine.join import Join
from streamcost.engine.partition import latest_time
from streamcost.state.stored_engine import StoredEngine


def carry_out(
    request: Request,
    stored: StoredEngine,
    engine: Engine,
    joins: Sequence[Join],
    log_offset: int | None = None,
) -> Reply:
    """The caller holds the engine. `joins` are all that it has on its disk, served or not.

    `log_offset` is the request's place in a group's log. An amendment lasts with the next checkpoint.
    """
    partitions = engine.assignment.partitions
    reply = Reply(
        reach=max(engine.tutor.reach, engine.journal.lost_until),
        stream_time=latest_time(partitions.values()),
        sources=engine.dissent.sources,
        partitions=sorted(partitions),
    )
    if isinstance(request, Explain):
        events = [event for join in joins for event in join.waiting_for([request.key])]
        reply.explanation = explanation(stored, engine, events[:1])
    elif isinstance(request, Preview):
        reply.removal = Undoing(engine, request.undo, preview=True).everywhere()
    else:
        number = 1 + max(log_offset or 0, engine.tutor.amended)
        reply.removal = _amend(msgspec.structs.replace(request, number=number), stored, engine, joins)
    return reply


def serve(request: Request, stored: StoredEngine, checkpoint: Callable[[], None]) -> Reply:
    """For an engine that has the whole stream. The checkpoint makes an amendment atomic."""
    with stored.occupied(), stored.reading() as engine:
        joins = [partition.join for partition in engine.assignment.partitions.values()]
        reply = carry_out(request, stored, engine, joins)
    if isinstance(request, Amendment):
        checkpoint()
        reply.is_wiped = stored.is_wiped
    return reply


def _amend(amendment: Amendment, stored: StoredEngine, engine: Engine, joins: Sequence[Join]) -> Removal:
    stored.changed = True
    # It stands for lessons that are on their way. Outside a group's log, an erasure finds them all now.
    if isinstance(amendment, Undo) or amendment.ends:
        engine.tutor.note(amendment)
        for partition in engine.assignment.partitions.values():
            partition.amended = amendment.number
    if isinstance(amendment, Undo):
        return Undoing(engine, amendment).everywhere()
    removal = erase(engine, amendment, joins, stored.answers)
    stored.wipe_at_next_save()
    return removal
