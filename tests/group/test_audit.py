"""A group's daily totals and kept decisions, as partitions move and states are copied."""

import shutil

import pytest
from msgspec.structs import replace

from streamcost.control.requests import Explain
from streamcost.engine.ledger.excerpt import LedgerQuery
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from streamcost.opening import open_engine
from streamcost.report.period_figures import PeriodFigures
from tests.group.test_statements import checkpoint, records, serve
from tests.support.payments import payments
from tests.support.peer import positions_after

SETTINGS = {"model": {"learn": False}, "ledger": {"by": ["country"]}}
QUERY = LedgerQuery(fields=["country"], fixed={0: "pass"})


def report(*workers, query=QUERY):
    excerpts = [worker.core.commands.carry_out(query).excerpt for worker in workers]
    return PeriodFigures(workers[0].config, query, excerpts).summary()


def losses(events, country):
    return sum(event["amount"] * event["label"] for event in events if event["country"] == country)


def test_a_correction_after_a_move_reaches_its_segment_and_an_absent_worker_is_named(new_worker):
    log, past, events = [], records(200), list(payments(200))
    first, second = serve(new_worker(**SETTINGS), 0, log), new_worker(**SETTINGS)
    first.process(past)
    handover = first.core.checkpoint(0, positions_after(past))
    checkpoint([first], log)
    first.core.close(0)
    second.core.join()
    second.take_over(handover, past)
    (fraud := next(event for event in events if event["label"]))["label"] = 0
    second.process([Record("events", 200, {"id": fraud["id"], "label": 0})])
    checkpoint([first, second], log)

    found = report(first, second)
    assert (found["total"]["events"], found["total"]["costed"], found["without_detail"]) == (200, 200, None)
    for country, own in found["by"]["country"].items():
        assert own["spent"] == pytest.approx(losses(events, country))
    assert report(second)["without_detail"] | {"spent": 0} == {"costed": 200, "spent": 0, "absent": 1}

    cut = report(first, query=replace(QUERY, most_bytes=1))["by"]["country"]
    assert {name: own["events"] for name, own in cut.items()} == {"(others)": 200}


def test_a_daemons_days_count_once_however_many_workers_copy_them(new_worker, tmp_path):
    workers, log = [new_worker(**SETTINGS) for _ in range(2)], []
    with open_engine(workers[0].config, tmp_path / "daemon") as daemon:
        with daemon.changing() as engine:
            engine.process(Decoder(daemon.config).decode(records(100)))
        daemon.save({})
    for number, worker in enumerate(workers):
        worker.restart(shutil.copytree(tmp_path / "daemon", tmp_path / str(number)))
        serve(worker, number, log).process(records(10, 100 + 10 * number), number)
    checkpoint(workers, log)
    checkpoint(workers, log)
    found = report(*workers)
    assert (found["total"]["events"], found["total"]["costed"], found["without_detail"]) == (120, 120, None)


def test_the_worker_that_ends_a_wait_keeps_the_decision_that_another_published(new_worker):
    settings = {"decision": {"reasons": 3}, "labels": {"wait": "10h"}, "state": {"decisions": "9000d"}}
    first, second, past = new_worker(**settings), new_worker(**settings), records(400)
    first.start()
    first.process(past[:300])
    first.read(log := first.messages())
    flag = next(p for p in first.process(past[300:]).predictions if p.flag and p.reasons)
    second.read(log + first.messages())
    second.take_over(first.core.checkpoint(0, positions_after(past)), past)
    second.let_time_pass()
    found = second.core.commands.carry_out(Explain(flag.id)).explanation
    assert (found["wait"], found["rebuilt"], found["as_published"]) == ("ended", True, True)
    assert (found["probability"], found["model_version"]) == (flag.probability, flag.model_version)
    assert [reason["field"] for reason in found["reasons"]] == [reason.field for reason in flag.reasons]
