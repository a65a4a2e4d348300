"""What holds for a stream of classes and for one of tags alike."""

import json
import random

import msgspec
import pytest

from streamcost.config import config_of
from streamcost.control.requests import Explain
from streamcost.engine.undo.amendments import Undo
from streamcost.errors import ConfigError
from streamcost.events.records import Record
from tests.support.changes import ask
from tests.support.daemon import write_config
from tests.support.documents import START, TOPICS, label_of, settings_of, spent_on, tickets, toml_of
from tests.support.payments import read_lines, write_lines
from tests.support.peer import Peer
from tests.support.streams import PAYMENT_COSTS, Driver, QuickDriver, quick_run, unlabelled

pytestmark = pytest.mark.parametrize("kind", ["classes", "tags"])


def wrong(event):
    label = event["label"]
    if isinstance(label, str):
        return event | {"label": next(topic for topic in TOPICS if topic != label)}
    return event | {"label": sorted({"urgent", "angry"} - set(label))}


def unruly(events, seed):
    """The events, with labels that come inline, early, late, twice, wrong at first, or never."""
    rng, timed = random.Random(seed), []
    for index, event in enumerate(events):
        timed.append((index, event if rng.random() < 0.3 else unlabelled(event)))
        if rng.random() < 0.1:
            timed.append((index + rng.uniform(0, 5), label_of(wrong(event))))
        timed += [(index + rng.uniform(-3, 40), label_of(event)) for _ in range(rng.choice([0, 1, 1, 2]))]
        if rng.random() < 0.05:
            timed.append((index + rng.uniform(0, 9), unlabelled(event)))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def test_it_learns_and_the_ledger_has_what_the_predictions_cost(kind):
    driver = quick_run(events := tickets(600, kind=kind), toml_of(kind))
    assert driver.status.ours.spent == pytest.approx(spent_on(events, driver.predictions))
    assert driver.status.ours.savings > 0.5
    assert driver.warnings == []


@pytest.mark.slow
def test_predictions_depend_neither_on_polls_nor_on_restarts(kind, tmp_path):
    records, config = unruly(tickets(300, kind=kind), 1), toml_of(kind, history={"keys": ["customer"]})
    with Driver(config) as whole, Driver(config, tmp_path) as cut:
        whole.send(records)
        for number, start in enumerate(range(0, len(records), 23)):
            cut.send(records[start : start + 23])
            if number % 8 == 0:
                cut.restart()
        assert cut.predictions == whole.predictions
        assert cut.status.money == whole.status.money


def test_late_doubled_and_reversed_labels_are_booked_once_as_they_end(kind):
    events = tickets(200, kind=kind)
    with QuickDriver(toml_of(kind)) as driver:
        driver.send(events[:100])
        driver.send(list(map(unlabelled, events[100:])))
        driver.send([label_of(wrong(event)) for event in events[100:130]])
        driver.send([*map(label_of, events[100:]), *map(label_of, events[190:])])
        assert driver.status.ours.spent == pytest.approx(spent_on(events, driver.predictions))
        assert (driver.status.tally["reversed_labels"], driver.status.tally["duplicate_labels"]) == (30, 10)


def test_a_repeat_and_a_request_to_score_get_the_prediction_that_the_stream_gives(kind):
    events = tickets(260, kind=kind)
    with Driver(toml_of(kind)) as driver:
        driver.send([*events[:230], *map(unlabelled, events[230:240])])  # No lesson is left to learn.
        for event in map(unlabelled, events[240:]):
            assert driver.score([event]) == driver.send([event])
        firsts = driver.predictions[240:]
        driver.send(tickets(50, 1, kind, start=260))
        assert driver.send(list(map(unlabelled, events[240:]))) == firsts
        assert any(prediction.reasons for prediction in firsts)


def test_reasons_name_the_telling_words(kind):
    with Driver(toml_of(kind)) as driver:
        driver.send(tickets(400, kind=kind))
        [prediction] = driver.score([{"text": "hello my parcel today asap", "customer": "c1"}])
    if kind == "classes":
        assert (prediction.action, prediction.reasons[0].word) == ("delivery", "parcel")
    else:
        assert [
            (tag.flag, [cause.word for cause in tag.reasons[:1]]) for tag in prediction.tags.values()
        ] == [
            (True, ["asap"]),
            (False, []),
        ]


@pytest.mark.slow
@pytest.mark.parametrize("wait", ["30d", "6h"])
def test_an_undo_takes_a_day_of_wrong_labels_out_of_the_ledger_and_the_model(kind, wait):
    events, day = tickets(500, kind=kind), range(288, 432)
    undo = Undo(since=START + 600 * day.start, until=START + 600 * day.stop)
    probes = [unlabelled(event) for event in tickets(100, 1, kind, start=500)]
    with QuickDriver(toml_of(kind, labels={"wait": wait})) as driver:
        driver.send([wrong(event) if index in day else event for index, event in enumerate(events)])
        misled = spent_on(tickets(100, 1, kind), driver.score(probes))
        assert ask(driver, undo).removal.labels == len(day)
        kept = [index for index in range(len(events)) if index not in day]
        expected = spent_on([events[i] for i in kept], [driver.predictions[i] for i in kept])
        assert driver.status.ours.spent == pytest.approx(expected)
        assert spent_on(tickets(100, 1, kind), driver.score(probes)) < 0.8 * misled


@pytest.mark.slow
def test_the_commands_explain_forget_and_inspect_a_state(kind, tmp_path, command):
    events = [
        e | {"customer": "ann-the-private"} if n % 9 == 0 else e
        for n, e in enumerate(tickets(200, kind=kind))
    ]
    config, state = write_config(tmp_path, **settings_of(kind)), tmp_path / "state"
    write_lines(file := tmp_path / "events.jsonl", events)
    command("replay", config, file, "--state", state, "--predictions", tmp_path / "out.jsonl")
    flagged = next(p for p in reversed(read_lines(tmp_path / "out.jsonl")) if p["reasons"])

    found = json.loads(command("explain", config, flagged["id"], "--json"))
    assert found["label"] == events[int(flagged["id"][1:])]["label"]
    assert (found["action"], found["reasons"]) == (flagged["action"], flagged["reasons"])
    assert flagged["reasons"][0]["field"] in command("explain", config, flagged["id"])
    assert ("of 3 classes" if kind == "classes" else "for 2 tags") in command("inspect", state)

    assert "23 events" in command("forget", config, "customer=ann-the-private")
    assert not any(b"ann-the-private" in path.read_bytes() for path in state.iterdir())
    assert "177 events" in command("inspect", state)


def test_it_asks_for_no_more_labels_than_the_rate_and_then_claims_no_money(kind):
    with QuickDriver(toml_of(kind, decision={"ask_rate": 0.1})) as driver:
        for event in tickets(400, kind=kind):
            if driver.send([unlabelled(event)])[0].ask:
                driver.send([label_of(event)])
        assert 30 <= driver.status.asks == sum(prediction.ask for prediction in driver.predictions) <= 40
        assert driver.status.money.obstacle == "only_asks"


def test_a_state_refuses_another_kind_of_question(kind, tmp_path):
    with Driver(toml_of(kind), tmp_path) as driver:
        driver.send(tickets(5, kind=kind))
        driver.save()
    with pytest.raises(ConfigError, match=rf"state was learned with '\[{kind}\]'"):
        Driver(PAYMENT_COSTS + '[event]\ntext = ["text"]', tmp_path)


@pytest.mark.slow
def test_a_group_learns_one_model_and_books_each_label_once_though_a_partition_moves(kind, stack):
    events, config, log = tickets(300, kind=kind), config_of(settings_of(kind)), []
    partitions, predictions = [[], []], {}

    def worker():
        peer = stack.enter_context(Peer(config))
        peer.core.holdings.divide_among(2)
        return peer

    def send(values, number):
        past = partitions[number]
        past += (records := [Record(f"events[{number}]", len(past) + n, v) for n, v in enumerate(values)])
        predictions.update((p.id, p) for p in workers[number].process(records, number).predictions)
        for _ in range(2):
            log.extend(message for each in workers for message in each.messages())
            for each in workers:
                each.read(log[each.core.log.offset :])

    workers = [worker(), worker()]
    for number, each in enumerate(workers):
        each.start(number, {f"events[{number}]": 0})
    for start in range(0, 240, 10):  # Each label comes in the partition that does not have its event.
        send(list(map(unlabelled, events[start : start + 10])), number := start // 10 % 2)
        send(list(map(label_of, events[start : start + 10])), 1 - number)
    send(list(map(unlabelled, events[240:])), 1)

    dead, handover = workers[1], workers[1].core.checkpoint(1, {"events[1]": len(partitions[1])})
    workers[1] = worker()
    workers[1].read(log)
    workers[1].take_over(handover, partitions[1], 1, {"events[1]": 0})
    send(list(map(label_of, events[240:])), 0)

    spent = sum(each.status.ours.spent for each in (dead, *workers))
    assert spent == pytest.approx(spent_on(events, [predictions[event["id"]] for event in events]))
    probes = [Record("probe", 0, event) for event in tickets(50, 1, kind)]
    assert workers[0].score(probes) == workers[1].score(probes)
    explained = workers[1].core.commands.carry_out(Explain("t299")).explanation
    assert explained["action"] == msgspec.to_builtins(predictions["t299"])["action"]
