"""The sum of the ledgers that a group's workers report, as workers come, go and are copied."""

import shutil

import pytest

from streamcost.engine.undo.amendments import Undo
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from streamcost.group.messages import News, encode_whole
from streamcost.opening import open_engine
from tests.support.payments import START, payments

QUICK = {"model": {"learn": False}, "labels": {"wait": "1h"}}


def records(count, first=0):
    return [Record("events", offset, event) for offset, event in enumerate(payments(count, 0, first), first)]


def serve(worker, number, log):
    worker.read(log[worker.core.log.offset :])
    worker.core.join()
    worker.start(number)
    return worker


def checkpoint(workers, log):
    for worker in workers:
        log += worker.core.statement()
        worker.save()
    for worker in workers:
        worker.read(log[worker.core.log.offset :])


def reported(*workers):
    """How many events their metrics would show as booked, by what always flagging costs."""
    return (
        sum(ledger.money.ours.always for worker in workers for ledger in worker.status.ledgers.values()) / 5
    )


def test_the_ledger_of_a_worker_that_has_left_is_reported_once_even_if_it_returns(new_worker):
    log = []
    a, b = serve(new_worker(**QUICK), 0, log), serve(new_worker(**QUICK), 1, log)
    a.process(records(30), 0)
    b.process(records(20, 30), 1)
    checkpoint([a, b], log)
    assert (reported(a), reported(b)) == (30, 20)

    b.crash()
    a.start(1)
    assert (reported(a), reported(b)) == (50, 0)

    heir = new_worker(**QUICK)
    heir.read(a.core.reminders())  # The statements themselves have expired.
    heir.start(0)
    heir.start(1)
    assert reported(heir) == 50

    a.core.close(0)
    serve(b, 0, log)
    checkpoint([a, b], log)
    assert (reported(a), reported(b)) == (30, 20)


def test_a_daemons_past_counts_once_however_many_workers_copy_it_and_is_undone_once(new_worker, tmp_path):
    workers, log = [new_worker(**QUICK) for _ in range(3)], []
    with open_engine(workers[0].config, tmp_path / "daemon") as daemon:
        with daemon.changing() as engine:
            engine.process(Decoder(daemon.config).decode(records(300)))
        daemon.save({})
    for number, worker in enumerate(workers):
        worker.restart(shutil.copytree(tmp_path / "daemon", tmp_path / str(number)))
    for number in (0, 1):
        serve(workers[number], number, log).process(records(10, 300 + 10 * number), number)
    checkpoint(workers[:2], log)
    serve(workers[2], 2, log)
    checkpoint(workers, log)
    assert reported(*workers) == 320

    log.append(encode_whole(News(request=("test", Undo(since=START, until=START + 60 * 100)))))
    checkpoint(workers, log)
    assert reported(*workers) == 220


@pytest.mark.parametrize("original_runs", [True, False])
def test_a_copy_of_a_workers_state_adds_nothing_and_loses_nothing(new_worker, tmp_path, original_runs):
    log = []
    original = serve(new_worker(**QUICK).restart(tmp_path / "original"), 0, log)
    original.process(records(30))
    checkpoint([original], log)
    backup = shutil.copytree(tmp_path / "original", tmp_path / "backup")
    original.process(records(20, 30))
    if not original_runs:
        checkpoint([original], log)

    copy = serve(new_worker(**QUICK).restart(backup), 1 if original_runs else 0, log)
    copy.process(records(5, 50), 1 if original_runs else 0)
    running = [copy, original] if original_runs else [copy]
    checkpoint(running, log)
    checkpoint(running, log)
    assert reported(*running) == 55
