"""Workers' engines without a broker: lanes that change hands, and the log of lessons."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import msgspec
import pytest

from streamcost.config import parse_config
from streamcost.engine import Engine
from streamcost.engine.group import GroupEngine
from streamcost.engine.lane import Handover
from streamcost.errors import StateError
from streamcost.events.records import Record
from streamcost.state.store import Checkpoint, Store
from tests.support.daemon import as_toml
from tests.support.payments import COSTS, label_of, payments, unlabelled

STARTS = {"events": 0, "labels": 0}


@pytest.fixture
def new_engine():
    with ExitStack() as stack:
        executor = stack.enter_context(ThreadPoolExecutor(1))

        def make(like=None, **sections):
            """A worker with an empty disk, or the same worker after a restart."""
            if like is not None:
                like.store.save(Checkpoint(like.snapshot(), {}))
            config = like.config if like else parse_config(as_toml({"costs": COSTS} | sections))
            store = like.store if like else stack.enter_context(Store.temporary())
            engine = GroupEngine(config, store, executor, like and store.load().engine)
            engine.store = store
            return engine

        yield make


def partition(events, config, seed):
    """Labels come up to 60 events late or 10 early; some twice, and some on their event."""
    generator, timed = random.Random(seed), []
    for number, event in enumerate(events):
        fate = generator.random()
        timed.append((number, "events", event if fate < 0.05 else unlabelled(event)))
        if fate >= 0.05 and (event["label"] or config.labels.silence == "drop"):
            for _ in range(1 + (fate > 0.9)):
                timed.append((number + generator.uniform(-10, 60), "labels", label_of(event)))
    return in_order(timed, config)


def in_order(timed, config):
    offsets, records = dict(STARTS), []
    for _, source, value in sorted(timed, key=lambda entry: entry[0]):
        layout = config.labels.sources[0] if source == "labels" else None
        records.append(Record(source, offsets[source], value, labels=layout))
        offsets[source] += 1
    return records


def positions_after(records):
    return STARTS | {record.source: record.offset + 1 for record in records}


def take_over(engine, handover, records):
    note = msgspec.json.decode(msgspec.json.encode(handover), type=Handover)
    stands = engine.open_lane(0, note, STARTS)
    again = [r for r in records if stands[r.source] <= r.offset < note.positions[r.source]]
    engine.reread(0, note, again)
    engine.lanes[0].take_over(note)
    engine.mark(0, note.positions)
    return len(again)


def teach(engine, messages):
    return engine.read_lessons([Record("lessons[0]", 0, message) for message in messages])


def let_time_pass(engine):
    """By events that never get a label, and are still waiting at the end."""
    later = (unlabelled(event) | {"time": 2e9} for event in payments(600, first=9_000))
    engine.process_lane(0, [Record("events", offset, event) for offset, event in enumerate(later, 10_000)])


def booked(engines):
    accounts = [engine.status().ours for engine in engines]
    positives = sum(account.true_positives + account.false_negatives for account in accounts)
    return positives, sum(account.true_negatives + account.false_positives for account in accounts)


def lessons_of(engine, events, first=0):
    """Run a stream through one lane, learning on the way. Gives the messages of the log."""
    engine.open_lane(0, None, {"events": 0})
    records, log = [Record("events", offset, event) for offset, event in enumerate(events, first)], []
    for start in range(0, len(records), 100):
        engine.process_lane(0, records[start : start + 100])
        teach(engine, messages := engine.take_messages())
        log += messages
    return log


def probabilities(engine):
    records = [Record("probe", 0, unlabelled(event)) for event in payments(500, seed=99)]
    return [prediction.probability for prediction in engine.score(records)]


@pytest.mark.parametrize("silence", ["drop", "negative"])
@pytest.mark.parametrize("seed", range(3))
def test_a_lane_that_changes_hands_books_every_event_once(new_engine, silence, seed):
    labels = {"wait": "6h", "silence": silence, "sources": [{"topic": "labels"}]}
    make = partial(new_engine, labels=labels, model={"voters": ["bmpm"]})
    generator, engines = random.Random(seed), [make()]
    events = list(payments(3_000, seed))
    records = partition(events, engines[0].config, seed)
    owner, done, scored, reread = engines[0], 0, [], []
    owner.open_lane(0, None, STARTS)
    while done < len(records):
        part = records[done : done + generator.randint(1, 150)]
        scored += [prediction.id for prediction in owner.process_lane(0, part).predictions]
        done += len(part)
        handover = owner.mark(0, positions_after(records[:done]))
        if generator.random() < 0.25:
            owner.close_lane(0)
            if generator.random() < 0.5:
                engines.append(make())
            index = generator.choice([-1, generator.randrange(len(engines))])
            owner = engines[index] = new_engine(like=engines[index])
            reread.append(take_over(owner, handover, records))

    let_time_pass(owner)
    frauds = sum(event["label"] for event in events)
    assert scored == [event["id"] for event in events]
    assert booked(engines) == (frauds, len(events) - frauds)
    assert sum(engine.status().tally["unmatched_labels"] for engine in engines) == 0
    assert len(reread) > 3
    assert max(reread) < len(records) / 2


def resent(number, event):
    yield number, "events", unlabelled(event)
    if event["label"]:
        yield number + 10, "labels", label_of(event)
    if number % 3 == 0:
        yield number + 300, "events", unlabelled(event)


def mostly_labelled(number, event):
    yield number, "events", unlabelled(event) if number % 600 == 100 and not event["label"] else event


def with_long_ids(number, event):
    yield from resent(number, event | {"id": event["id"].ljust(1_000, "x")})


def with_ids_used_again(number, event):
    yield number, "events", event | {"id": f"customer {number % 600}", "label": event["label"] or None}


@pytest.mark.parametrize("arrivals", [resent, mostly_labelled, with_long_ids, with_ids_used_again])
def test_a_move_neither_books_nor_teaches_anything_twice_or_not_at_all(new_engine, arrivals):
    labels = {"wait": "6h", "silence": "negative", "sources": [{"topic": "labels"}]}
    make = partial(new_engine, labels=labels, model={"voters": ["bmpm"]})
    events, engines, log = list(payments(2_000)), [make()], []
    timed = [entry for numbered in enumerate(events) for entry in arrivals(*numbered)]
    records = in_order(timed, engines[0].config)
    for record in records:
        record.timestamp, record.in_kafka = 1.9e9, True  # History that is sent long after it happened.
    engines[0].open_lane(0, None, STARTS)
    for done in range(50, len(records) + 50, 50):
        engines[-1].process_lane(0, records[done - 50 : done])
        log += engines[-1].take_messages()
        handover = engines[-1].mark(0, positions_after(records[:done]))
        assert len(msgspec.json.encode(handover)) < 500
        if done % 350 == 0:
            engines.append(make())
            take_over(engines[-1], handover, records)
            assert engines[-1].status().labels_waiting == 0
    let_time_pass(engines[-1])
    teach(reader := make(), log + engines[-1].take_messages())

    frauds = sum(event["label"] for event in events)
    assert booked(engines) == (frauds, len(events) - frauds)
    assert (reader.model.version + reader.log.pending, reader.log.repeats) == (len(events), 0)


def test_a_label_that_is_reversed_and_restored_is_learned_each_time(new_engine):
    engine = new_engine(labels={"silence": "drop", "sources": [{"topic": "labels"}]})
    events = list(payments(100))
    timed = [(0, "events", unlabelled(event)) for event in events]
    timed += [(1, "labels", {"id": event["id"], "label": label}) for label in (0, 1, 0) for event in events]
    engine.open_lane(0, None, STARTS)
    engine.process_lane(0, in_order(timed, engine.config))
    teach(engine, engine.take_messages())
    assert engine.model.version + engine.log.pending == 300


def test_a_new_worker_starts_from_the_recall_threshold_of_the_last_owner(new_engine):
    first, second = (new_engine(decision={"min_recall": 0.8}) for _ in range(2))
    events = list(payments(2_000))
    teach(second, lessons_of(first, events))
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    take_over(second, first.mark(0, {"events": 2_000}), records)
    assert second.status().recall_threshold == first.status().recall_threshold > 0
    fresh = [Record("events", 2_000 + n, unlabelled(e)) for n, e in enumerate(payments(500, 1, first=2_000))]
    assert 0 < sum(prediction.flag for prediction in second.process_lane(0, fresh).predictions) < 150


@pytest.mark.parametrize("count", [2_350, 2_450])
def test_a_group_goes_on_with_the_waits_and_the_budget_of_a_single_daemon(new_engine, count):
    worker = new_engine(labels={"wait": "6h", "silence": "negative"}, decision={"max_flags": 20, "per": "1d"})
    events = [event | {"label": event["label"] or None} for event in payments(2_880)]
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    with Store.temporary() as store, ThreadPoolExecutor(1) as executor:
        daemon = Engine(worker.config, store.waiting, executor)
        predictions = daemon.process(records[:count]).predictions
        daemon.store = store
        worker = new_engine(like=daemon)
        take_over(worker, Handover(positions_after(records[:count]), STARTS), records)
        assert worker.status().events_waiting == daemon.status().events_waiting
        predictions += worker.process_lane(0, records[count:]).predictions
    assert 10 < sum(prediction.flag for prediction in predictions[1_440:]) <= 20


def test_backdated_events_do_not_hide_what_the_present_period_has_spent(new_engine):
    first, second = (new_engine(decision={"max_flags": 20, "per": "1d"}) for _ in range(2))
    teach(first, lessons_of(new_engine(), payments(500)))
    events = [unlabelled(event) for event in payments(1_000)]
    events += [events[0] | {"id": days, "time": events[0]["time"] - 86_400 * days} for days in range(2, 7)]
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    first.open_lane(0, None, STARTS)
    flags = sum(prediction.flag for prediction in first.process_lane(0, records).predictions[:1_000])
    take_over(second, first.mark(0, positions_after(records)), records)
    assert second.lanes[0].budget.periods[str(events[0]["time"] // 86_400.0)][1] == flags > 0


def test_an_event_dated_2999_does_not_bring_back_those_whose_wait_has_ended(new_engine):
    first, second = (new_engine(labels={"wait": "2h", "silence": "negative"}) for _ in range(2))
    events = [unlabelled(event) for event in payments(2_000)]
    events[5]["time"] = "2999-01-01"
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    first.open_lane(0, None, STARTS)
    first.process_lane(0, records)
    take_over(second, first.mark(0, positions_after(records)), records)
    assert second.status().events_waiting == first.status().events_waiting < 200


def test_a_label_that_is_joined_again_after_a_crash_is_learned_once(new_engine):
    events = list(payments(1_000))
    log, repeated = lessons_of(new_engine(), events), lessons_of(new_engine(), events[400:], 400)
    once, twice = new_engine(), new_engine()
    teach(once, log)
    teach(twice, log + repeated)
    assert twice.log.repeats == 600
    assert twice.model.version + twice.log.pending == 1_000
    assert probabilities(twice) == probabilities(once)


def test_the_same_messages_give_the_same_model_across_a_restart(new_engine):
    author = new_engine()
    log = lessons_of(author, payments(3_000))
    reader = new_engine()
    teach(reader, log[:17])
    reader = new_engine(like=reader)
    teach(reader, log[17:])
    assert probabilities(reader) == pytest.approx(probabilities(author), abs=1e-9)


def test_a_worker_that_finds_the_start_of_the_log_gone_is_as_good(new_engine):
    veteran, newcomer = new_engine(), new_engine()
    log = lessons_of(veteran, payments(16_000))
    teach(newcomer, log[len(log) // 2 :])
    assert 0 < newcomer.model.version < veteran.model.version * 0.6
    fresh = list(payments(5_000, seed=7))

    def spent(engine):
        answers = engine.score([Record("probe", 0, unlabelled(event)) for event in fresh])
        return sum(5 if a.flag else e["amount"] * e["label"] for a, e in zip(answers, fresh, strict=True))

    never = sum(event["amount"] * event["label"] for event in fresh)
    assert spent(veteran) < never / 2
    assert spent(newcomer) - spent(veteran) < 0.02 * never


def test_a_foreign_record_among_the_lessons_is_skipped_and_a_newer_format_stops_the_worker(new_engine):
    engine = new_engine()
    assert "not lessons" in teach(engine, [b'{"id": 1}', None, b"\xc1"]).warnings[0]
    with pytest.raises(StateError, match="format 2; upgrade this one"):
        teach(engine, [msgspec.msgpack.encode({"format": 2})])


def test_the_budget_of_flags_holds_for_the_group_and_moves_with_a_lane(new_engine):
    log = lessons_of(new_engine(), payments(1_000))
    first, second = (new_engine(decision={"max_flags": 41, "per": "50m"}) for _ in range(2))
    streams = [
        [Record("events", n, unlabelled(e) | {"time": 6e8 + n}) for n, e in enumerate(payments(3_000, seed))]
        for seed in (1, 2)
    ]
    flags = []
    for engine in (first, second):
        teach(engine, log)
        engine.partitions = 2
    for number in (0, 1):
        first.open_lane(number, None, STARTS)
        flags += first.process_lane(number, streams[number][:2_000]).predictions
    spent = first.lanes[0].budget.periods
    take_over(second, first.mark(0, positions_after(streams[0][:2_000])), streams[0])
    assert second.lanes[0].budget.periods == spent
    flags += second.process_lane(0, streams[0][2_000:]).predictions
    flags += first.process_lane(1, streams[1][2_000:]).predictions
    assert 30 < sum(prediction.flag for prediction in flags) <= 41
