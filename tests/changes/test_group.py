import json
import signal

import pytest
from msgspec.structs import replace

from streamcost.cli import main
from streamcost.config import config_of
from streamcost.control.requests import Explain
from streamcost.events.records import Record
from streamcost.group.messages import News, encode_whole
from tests.support.changes import (
    A_DAY,
    HISTORY,
    SPAN,
    UNDO,
    card_payments,
    flipped,
    is_bad,
    never_labelled,
    saved_by,
)
from tests.support.group import Group
from tests.support.kills import cut, stored_status
from tests.support.payments import COSTS, label_of
from tests.support.peer import Peer

pytestmark = pytest.mark.slow

EVENTS = card_payments(12)
BEFORE, AFTER = 7 * A_DAY, slice(7 * A_DAY, None)


class Pair:
    """Two workers, each with every other event, and their log."""

    def __init__(self, stack, folder):
        self._new = lambda name: stack.enter_context(
            Peer(config_of({"costs": COSTS, "history": HISTORY, "decision": {"reasons": 0}}), folder / name)
        )
        self.workers, self.log, self.partitions = [self._new("a"), self._new("b")], [], [[], []]
        for number, worker in enumerate(self.workers):
            worker.core.holdings.divide_among(2)
            worker.start(number, {f"events[{number}]": 0})

    def send(self, values):
        flags = {}
        for start in range(0, len(values), 120):
            for number, (worker, past) in enumerate(zip(self.workers, self.partitions, strict=True)):
                own = [value for value in values[start : start + 120] if int(value["id"][1:]) % 2 == number]
                records = [Record(f"events[{number}]", len(past) + n, value) for n, value in enumerate(own)]
                past += records
                flags |= {p.id: p.flag for p in worker.process(records, number).predictions}
            self.exchange()
        return [flags.get(value["id"]) for value in values]

    def exchange(self, *more):
        self.log += [*more, *(message for worker in self.workers for message in worker.messages())]
        for worker in self.workers:
            worker.read(self.log[worker.core.log.offset :])

    def ends(self):
        return {f"events[{number}]": len(past) for number, past in enumerate(self.partitions)}

    def ask(self, request):
        self.exchange(encode_whole(News(request=("test", request))))
        self.exchange()

    def handover(self):
        return self.workers[1].core.checkpoint(1, {"events[1]": len(self.partitions[1])})

    def replace_second(self, handover, name):
        worker = self.workers[1] = self._new(name)
        worker.core.holdings.divide_among(2)
        worker.read(self.log)
        worker.take_over(handover, self.partitions[1], 1, {"events[1]": 0})
        self.exchange()


def test_an_undo_holds_in_a_group_though_a_worker_dies_before_it_and_a_partition_moves_after(stack, tmp_path):
    clean, group = Pair(stack, tmp_path / "clean"), Pair(stack, tmp_path / "group")
    clean.send(never_labelled(EVENTS[:BEFORE]))
    group.send(flipped(EVENTS[:BEFORE]))
    handover, dead = group.handover(), group.workers.pop()
    group.ask(replace(UNDO, ends=group.ends()))
    group.workers.append(dead)
    group.replace_second(handover, "c")
    successor = group.workers[1]
    group.replace_second(group.handover(), "d")

    def never(workers):
        return sum(worker.status.ours.never for worker in workers)

    assert never([dead, successor, *group.workers]) == pytest.approx(never(clean.workers))
    bad = next(event for event in EVENTS if is_bad(event) and int(event["id"][1:]) % 2)
    explained = group.workers[1].core.commands.carry_out(Explain(bad["id"])).explanation
    assert (explained["label"], explained["rebuilt"]) == (None, True)
    probes = [Record("probe", 0, event) for event in EVENTS[-20:]]
    first, second = ([p.probability for p in worker.score(probes)] for worker in group.workers)
    assert first == pytest.approx(second, abs=1e-4)
    savings = [saved_by(EVENTS[AFTER], pair.send(EVENTS[AFTER])) for pair in (clean, group)]
    assert savings[1] == pytest.approx(savings[0], abs=0.01)

    group.send([label_of(bad)])
    assert group.workers[1].core.commands.carry_out(Explain(bad["id"])).explanation["label"] == bad["label"]


def test_the_commands_reach_a_group_through_kafka(broker, tmp_path, stack, command):
    group = Group(broker, tmp_path, stack, partitions=2, history=HISTORY, ledger={"by": ["device"]})
    events = [event for event in EVENTS if UNDO.since - 6 * 3_600 <= event["time"] < UNDO.since + 6 * 3_600]
    workers = [group.start(name) for name in "ab"]
    workers[0].until(lambda: [worker.partitions() for worker in workers] == [1, 1])
    for half in cut(flipped(events), 2):
        broker.write(group.kafka["events"], half)
        workers[0].until(group.settled)
        workers[0].until(lambda: all(worker.metric("model_version") > 100 for worker in workers))
    elsewhere, predictions = group.config("elsewhere"), broker.messages(group.kafka["predictions"])
    flags = {m.partition(): flag for m in predictions if (flag := json.loads(m.value()))["flag"]}
    assert flags
    for flag in flags.values():
        assert json.loads(command("explain", elsewhere, flag["id"], "--json")).items() >= flag.items()
    assert f"Removed {len(events) // 2} labels" in command("undo", elsewhere, *SPAN)

    def report(*options):
        command("report", elsewhere, "--summary", out := tmp_path / "report.json", *options)
        found = json.loads(out.read_text())
        return sum(own["costed"] for own in found["by"]["device"].values()), found["without_detail"]

    assert report() == (len(events) // 2, None)
    hers = [event["id"] for event in events if event["card"] == events[-1]["card"]]
    assert f"{len(hers)} event" in command("forget", elsewhere, f"card={events[-1]['card']}")
    workers[0].process.send_signal(signal.SIGHUP)
    workers[0].until(lambda: workers[0].metric("config_reloads_total", result="success"))
    workers[1].stop()
    workers[0].until(lambda: workers[0].partitions() == 2)
    assert workers[0].metric("events_waiting") == len(events) - len(hers)
    assert report()[1]["absent"] == 1
    assert report("--state", tmp_path / "b" / "state") == (len(events) // 2, None)
    workers[0].stop()
    statuses = [stored_status(group.config(name)) for name in "ab"]
    assert sum(status.ours.always for status in statuses) == 5 * (len(events) // 2)
    assert len(broker.read(group.kafka["predictions"])) == len(events)
    assert "none yet" in command(
        "explain", group.config("a"), next(e["id"] for e in events if is_bad(e) and e["id"] not in hers)
    )


def test_explain_warns_of_a_silent_worker_only_if_it_may_have_the_event(broker, tmp_path, stack, capsys):
    group = Group(broker, tmp_path, stack, "confluent", partitions=2)
    workers = [group.start(name) for name in "ab"]
    workers[0].until(lambda: [worker.partitions() for worker in workers] == [1, 1])
    for partition in (0, 1):
        broker.write(group.kafka["events"], [EVENTS[partition]], partition=partition)
    workers[0].until(group.settled)

    workers[1].process.send_signal(signal.SIGSTOP)
    stack.callback(workers[1].process.send_signal, signal.SIGCONT)
    ends = []
    for event in EVENTS[:2]:
        status = main(["explain", str(group.config("elsewhere")), event["id"], "--wait", "3"])
        ends.append((bool(status), "no worker has replied" in capsys.readouterr().err))
    assert sorted(ends) == [(False, False), (True, True)]
