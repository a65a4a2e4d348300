"""What holds for every stream: no peeking, no trace of polls or restarts, nothing lost or growing."""

import random
import tempfile
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcost.engine import Engine
from streamcost.engine.assignment import WholeStream
from streamcost.engine.engine import Collaborators
from streamcost.engine.learn import gate
from streamcost.engine.learn.lesson_route import DirectRoute
from streamcost.engine.learn.runner import InlineRunner
from streamcost.events.records import Record
from streamcost.monitor.monitors import Monitors
from streamcost.state import codec
from streamcost.state.store import Store
from tests.support.streams import PAYMENT_COSTS, Driver, assert_same, payments, run, unlabelled, unruly_stream

pytestmark = pytest.mark.slow

OUTCOME = """
[event]
outcome = ["loss"]
text = ["note"]
[costs]
false_negative = "loss"
false_positive = 5
true_positive = 5
"""
CONFIGS = [
    PAYMENT_COSTS + '[labels]\nwait = "40m"',
    PAYMENT_COSTS + '[labels]\nwait = "30m"\nsilence = "negative"\n[decision]\nmax_flag_rate = 0.1',
    PAYMENT_COSTS + '[labels]\nmax_waiting = 25\n[decision]\nmax_flags = 4\nper = "1h"\naudit_rate = 0.3',
    PAYMENT_COSTS + '[decision]\nmin_recall = 0.8\n[costing]\nlearner = "hoeffding_tree"',
    OUTCOME,
]


@pytest.mark.parametrize("config", CONFIGS)
@settings(max_examples=2, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), longest_poll=st.sampled_from([2, 9, 200]))
def test_polls_and_restarts_change_nothing(config, seed, longest_poll):
    stream, rng = unruly_stream(260, seed), random.Random(seed)
    whole = run(stream, config)
    with tempfile.TemporaryDirectory() as folder, Driver(config, Path(folder)) as cut:
        restarts = sorted(rng.sample(range(len(stream)), 3))
        while cut.offset < len(stream):
            cut.send(stream[cut.offset : cut.offset + rng.randint(1, longest_poll)])
            if restarts and cut.offset > restarts[0]:
                del restarts[0]
                cut.restart()

    assert any(prediction.flag for prediction in whole.predictions)
    assert_same(cut.predictions, whole.predictions)
    assert cut.status.tally == whole.status.tally
    assert cut.status.ours.spent == pytest.approx(whole.status.ours.spent)
    assert sorted(d.source for d in cut.dead_letters) == sorted(d.source for d in whole.dead_letters)


@pytest.mark.parametrize("config", [CONFIGS[1], CONFIGS[2], OUTCOME])
def test_polls_and_restarts_change_nothing_once_the_gate_is_sampling(config, tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "WARM_UP", 300)
    stream, rng = unruly_stream(1_200, seed=3), random.Random(3)
    whole, restarted_at = run(stream, config), []
    with Driver(config, tmp_path) as cut:
        while cut.offset < len(stream):
            cut.send(stream[cut.offset : cut.offset + rng.randint(1, 100)])
            if rng.random() < 0.15:
                cut.restart()
                restarted_at.append(cut.engine.task.model.version)

    assert sum(version > gate.WARM_UP for version in restarted_at) >= 2
    assert sum(whole.status.lessons) < sum(booked for booked, _ in whole.status.coverage.values())
    assert_same(cut.predictions, whole.predictions)
    assert cut.status.tally == whole.status.tally


def test_a_restart_during_a_refit_submits_it_again(tmp_path):
    events, interrupted = payments(1_500), 0
    with Driver(directory=tmp_path) as driver:
        for start in range(0, len(events), 20):
            driver.send(events[start : start + 20])
            if start > 1_000 and driver.engine.task.training.runner.trainer.model.voters["trees"].job:
                driver.restart()
                interrupted += 1
    assert interrupted
    assert_same(driver.predictions, run(events).predictions)


def test_a_refit_is_awaited_only_when_it_is_due():
    class Lazy(Executor):
        """Runs a job only when its result is asked for, and notes how far the stream had come."""

        def submit(self, job, *arguments):
            future, started = Future(), engine.counters.records
            future.result = lambda: (gaps.append(engine.counters.records - started), job(*arguments))[1]
            return future

    events, gaps = payments(1_200), []
    with Store.temporary() as store, Driver() as driver:
        assignment = WholeStream(driver.config, store.waiting, None)
        runner = InlineRunner(store.archive(), Lazy(), float)
        given = Collaborators(
            assignment, DirectRoute(None), Monitors(driver.config), runner, store.journal(), None
        )
        engine = Engine(driver.config, given)
        engine.start(None)
        predictions = engine.process(driver.batch(events)).predictions
    assert min(gaps) > 0
    assert max(gaps) > 20
    assert_same(predictions, run(events).predictions)


@pytest.mark.parametrize("config", [PAYMENT_COSTS, OUTCOME])
def test_a_prediction_ignores_its_own_label_its_outcome_and_the_future(config):
    events = [event | {"loss": event["amount"], "note": "x"} for event in payments(400)]
    altered = [*events[:300], events[300] | {"label": 1 - events[300]["label"]}, *payments(99, 1, start=301)]
    if config is OUTCOME:
        altered[300]["loss"] = 1e6
    ours, theirs = run(events, config).predictions, run(altered, config).predictions
    assert ours[300].ready
    assert ours[:301] == theirs[:301]


def test_json_gives_what_the_same_fields_give_when_a_reader_has_split_them():
    rng, events = random.Random(0), []
    for event in payments(600):
        event |= {
            "country": 1,
            "noise": rng.choice([event["noise"]] * 20 + [None, True, "2.5", "odd", 10**400]),
        }
        events.append(dict(reversed(event.items())) if rng.random() < 0.03 else event)
    with Driver() as split:
        expected = split.engine.process(
            split.decoder.decode([Record("test", *entry) for entry in enumerate(events)])
        ).predictions
    assert any(prediction.reasons for prediction in expected)
    assert run(events).predictions == expected


def test_the_seed_decides_the_sample():
    events = payments(400)
    assert run(events).predictions != run(events, "seed = 1" + PAYMENT_COSTS).predictions


def test_each_event_is_answered_by_the_call_that_brought_it():
    events = payments(1_000)
    with Driver() as driver:
        driver.send(events[:980])
        for event in events[980:]:
            assert [prediction.id for prediction in driver.send([event])] == [event["id"]]


@pytest.mark.parametrize("config", CONFIGS[:3])
def test_every_record_ends_somewhere(config):
    stream = unruly_stream(400, seed=7)
    driver = run(stream, config)
    status = driver.status
    predicted = [prediction.id for prediction in driver.predictions]
    dead = {int(letter.source.split("@")[1]) for letter in driver.dead_letters}
    usable = [record for offset, record in enumerate(stream) if offset not in dead]
    assert dead
    assert status.tally["labels"] == sum("label" in record for record in usable)
    for record in usable:
        assert "label" in record or record["id"] in predicted
    assert status.events_waiting + status.tally["silent_events"] <= len(predicted) == status.events


def test_scoring_on_the_side_changes_nothing_and_agrees_with_the_stream():
    events = payments(600)
    with Driver(CONFIGS[2]) as driver:
        driver.send(events[:500])
        for event in events[500:]:
            before = codec.encode(driver.engine.snapshot())[0] if event is events[500] else None
            [answer] = driver.score([event])
            assert before is None or before == codec.encode(driver.engine.snapshot())[0]
            assert driver.send([event]) == [answer]


def test_waiting_events_and_stray_labels_level_off():
    # Stubs have 16 times that room, and are only sampled from the first round on.
    with Driver(PAYMENT_COSTS + '[labels]\nmax_waiting = 200\n[model]\nvoters = ["linear"]') as driver:
        sizes = []
        for start in range(0, 40_000, 10_000):
            events = payments(10_000, start=start)
            driver.send(
                [unlabelled(e) if i % 2 else {"id": f"?{e['id']}", "label": 1} for i, e in enumerate(events)]
            )
            sizes.append(driver.store.size())
        status = driver.status
    assert max(status.events_waiting, status.labels_waiting) <= 400
    assert status.tally["evicted_events"] + status.events_waiting == 20_000
    assert status.tally["unmatched_labels"] + status.labels_waiting == 20_000
    assert sizes[-1] <= 1.3 * sizes[1]
