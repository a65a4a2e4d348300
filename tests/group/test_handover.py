"""Workers without a broker: partitions that change hands, and the log of lessons."""

import random
from functools import partial

import msgspec
import pytest

from streamcost.engine.labels.cohorts import COHORTS
from streamcost.errors import ConfigError, StateError
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from streamcost.group.handover import MAX_NOTE_BYTES, Handover
from streamcost.opening import open_engine
from streamcost.run_note import RunNote
from tests.support.payments import label_of, payments, unlabelled
from tests.support.peer import STARTS, assert_each_taught_once, booked, in_order, positions_after

pytestmark = pytest.mark.slow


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


def lessons_of(worker, events, first=0):
    """Run a stream through one partition, learning on the way. Gives the messages of the log."""
    worker.start(0, {"events": 0})
    records, log = [Record("events", offset, event) for offset, event in enumerate(events, first)], []
    for start in range(0, len(records), 100):
        worker.process(records[start : start + 100])
        worker.read(messages := worker.messages())
        log += messages
    return log


def probabilities(worker):
    records = [Record("probe", 0, unlabelled(event)) for event in payments(500, seed=99)]
    return [prediction.probability for prediction in worker.score(records)]


@pytest.mark.parametrize("silence", ["drop", "negative"])
@pytest.mark.parametrize("seed", range(2))
def test_a_partition_that_changes_hands_books_every_event_once(new_worker, silence, seed):
    labels = {"wait": "6h", "silence": silence, "sources": [{"topic": "labels"}]}
    make = partial(new_worker, labels=labels, model={"voters": ["bmpm"]})
    generator, workers = random.Random(seed), [make()]
    events = list(payments(3_000, seed))
    records = partition(events, workers[0].config, seed)
    owner, done, scored, reread = workers[0], 0, [], []
    owner.start()
    while done < len(records):
        part = records[done : done + generator.randint(1, 150)]
        scored += [prediction.id for prediction in owner.process(part).predictions]
        done += len(part)
        handover = owner.core.checkpoint(0, positions_after(records[:done]))
        if generator.random() < 0.25:
            owner.core.close(0)
            if generator.random() < 0.5:
                workers.append(make())
            index = generator.choice([-1, generator.randrange(len(workers))])
            owner = workers[index] = workers[index].restart()
            reread.append(owner.take_over(handover, records))

    owner.let_time_pass()
    frauds = sum(event["label"] for event in events)
    assert scored == [event["id"] for event in events]
    assert booked(workers) == (frauds, len(events) - frauds)
    assert sum(worker.status.tally["unmatched_labels"] for worker in workers) == 0
    assert len(reread) > 3
    assert max(reread) < len(records) / 2


@pytest.mark.parametrize("silence", ["drop", "negative"])
def test_what_ahead_scorers_published_is_booked_once_and_not_published_again(new_worker, silence):
    labels = {"wait": "6h", "silence": silence, "sources": [{"topic": "labels"}]}
    make = partial(new_worker, labels=labels, model={"voters": ["bmpm"]}, history={"keys": ["country"]})
    first, second, third = workers = [make() for _ in range(3)]
    events, log, published = list(payments(900)), [], []
    records = partition(events, first.config, seed=0)
    first.start()
    for start in range(0, 600, 100):
        published += first.process(records[start : start + 100]).predictions
        first.read(messages := first.messages())
        log += messages
    handover = first.core.checkpoint(0, positions_after(records[:600]))
    for worker, new in ((second, records[600:700]), (third, records[700:800])):
        worker.read(log)
        outputs, handover = worker.begin_to_take_over(handover, [r for r in new if r.source == "events"])
        assert any(prediction.flag for prediction in outputs.predictions)
        published += outputs.predictions
        log += worker.messages()
    third.take_over(handover, records)
    published += third.process(records[600:]).predictions
    assert third.engine.history.events == len(events)
    third.let_time_pass()

    assert [prediction.id for prediction in published] == [event["id"] for event in events]
    spent = sum(5 if p.flag else e["amount"] * e["label"] for e, p in zip(events, published, strict=True))
    assert sum(worker.status.ours.spent for worker in workers) == pytest.approx(spent)
    assert_each_taught_once(log + third.messages(), events)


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
def test_a_move_neither_books_nor_teaches_anything_twice_or_not_at_all(new_worker, arrivals):
    labels = {"wait": "6h", "silence": "negative", "sources": [{"topic": "labels"}]}
    make = partial(new_worker, labels=labels, model={"voters": ["bmpm"]})
    events, workers, log = list(payments(2_000)), [make()], []
    timed = [entry for numbered in enumerate(events) for entry in arrivals(*numbered)]
    records = in_order(timed, workers[0].config)
    for record in records:
        record.timestamp, record.in_kafka = 1.9e9, True  # History that is sent long after it happened.
    workers[0].start()
    for done in range(50, len(records) + 50, 50):
        workers[-1].process(records[done - 50 : done])
        log += workers[-1].messages()
        handover = workers[-1].core.checkpoint(0, positions_after(records[:done]))
        assert len(msgspec.json.encode(handover)) < 500 + 20 * COHORTS
        if done % 350 == 0:
            workers.append(make())
            workers[-1].take_over(handover, records)
            assert workers[-1].status.labels_waiting == 0
    workers[-1].let_time_pass()
    (reader := make()).read(log := log + workers[-1].messages())

    frauds = sum(event["label"] for event in events)
    assert booked(workers) == (frauds, len(events) - frauds)
    assert_each_taught_once(log, events)
    assert reader.core.log.repeats == 0


def test_a_label_that_is_reversed_and_restored_is_learned_each_time(new_worker):
    worker = new_worker(labels={"silence": "drop", "sources": [{"topic": "labels"}]})
    events = list(payments(100))
    timed = [(0, "events", unlabelled(event)) for event in events]
    timed += [(1, "labels", {"id": event["id"], "label": label}) for label in (0, 1, 0) for event in events]
    worker.start()
    worker.process(in_order(timed, worker.config))
    worker.read(worker.messages())
    assert worker.lessons == 300


def test_a_new_worker_starts_from_the_recall_threshold_of_the_last_owner(new_worker):
    first, second = (new_worker(decision={"min_recall": 0.8}) for _ in range(2))
    events = list(payments(2_000))
    second.read(lessons_of(first, events))
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    second.take_over(first.core.checkpoint(0, {"events": 2_000}), records)
    assert second.status.recall_threshold == first.status.recall_threshold > 0
    fresh = [Record("events", 2_000 + n, unlabelled(e)) for n, e in enumerate(payments(500, 1, first=2_000))]
    assert 0 < sum(prediction.flag for prediction in second.process(fresh).predictions) < 150


@pytest.mark.parametrize("count", [2_350, 2_450])
def test_a_group_goes_on_with_the_waits_and_the_budget_of_a_single_daemon(new_worker, tmp_path, count):
    worker = new_worker(labels={"wait": "6h", "silence": "negative"}, decision={"max_flags": 20, "per": "1d"})
    events = [event | {"label": event["label"] or None} for event in payments(2_880)]
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    with open_engine(worker.config, tmp_path / "daemon") as daemon:
        with daemon.changing() as engine:
            predictions = engine.process(Decoder(worker.config).decode(records[:count])).predictions
        daemon.save({})
    worker = worker.restart(tmp_path / "daemon")
    worker.take_over(Handover(positions_after(records[:count]), STARTS), records)
    assert worker.status.events_waiting == daemon.status().events_waiting
    predictions += worker.process(records[count:]).predictions
    assert 10 < sum(prediction.flag for prediction in predictions[1_440:]) <= 20


def test_a_group_keeps_the_events_that_a_daemon_held_for_a_source_that_is_down(new_worker, tmp_path):
    worker = new_worker(labels={"wait": "6h", "silence": "negative", "sources": [{"topic": "labels"}]})
    events = list(payments(3_000))
    timed = [(number, "events", unlabelled(event)) for number, event in enumerate(events)]
    timed += [(number + 200, "labels", label_of(e)) for number, e in enumerate(events[:1_800]) if e["label"]]
    records = in_order(timed, worker.config)
    with open_engine(worker.config, tmp_path / "daemon") as daemon:
        with daemon.changing() as engine:
            engine.process(Decoder(worker.config).decode(records))
        daemon.save({})
    worker = worker.restart(tmp_path / "daemon")
    worker.take_over(Handover(positions_after(records), STARTS), records)
    assert daemon.status().events_waiting > 1_000
    assert worker.status.events_waiting == pytest.approx(daemon.status().events_waiting, abs=60)


def test_backdated_events_do_not_hide_what_the_present_period_has_spent(new_worker):
    first, second = (new_worker(decision={"max_flags": 20, "per": "1d"}) for _ in range(2))
    first.read(lessons_of(new_worker(), payments(500)))
    events = [unlabelled(event) for event in payments(1_000)]
    events += [events[0] | {"id": days, "time": events[0]["time"] - 86_400 * days} for days in range(2, 7)]
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    first.start()
    flags = sum(prediction.flag for prediction in first.process(records).predictions[:1_000])
    second.take_over(first.core.checkpoint(0, positions_after(records)), records)
    assert second.periods(0)[str(events[0]["time"] // 86_400.0)][1] == flags > 0


def test_an_event_dated_2999_does_not_bring_back_those_whose_wait_has_ended(new_worker):
    first, second = (new_worker(labels={"wait": "2h", "silence": "negative"}) for _ in range(2))
    events = [unlabelled(event) for event in payments(2_000)]
    events[5]["time"] = "2999-01-01"
    records = [Record("events", offset, event) for offset, event in enumerate(events)]
    first.start()
    first.process(records)
    second.take_over(first.core.checkpoint(0, positions_after(records)), records)
    assert second.status.events_waiting == first.status.events_waiting < 200


def test_a_label_that_is_joined_again_after_a_crash_is_learned_once(new_worker):
    events = list(payments(1_000))
    log, repeated = lessons_of(new_worker(), events), lessons_of(new_worker(), events[400:], 400)
    once, twice = new_worker(), new_worker()
    once.read(log)
    twice.read(log + repeated)
    assert twice.core.log.repeats == 600
    assert twice.lessons == 1_000
    assert probabilities(twice) == probabilities(once)


def test_the_same_messages_give_the_same_model_across_a_restart(new_worker):
    author = new_worker()
    log = lessons_of(author, payments(3_000))
    reader = new_worker()
    reader.read(log[:17])
    reader = reader.restart()
    reader.read(log[17:])
    assert probabilities(reader) == pytest.approx(probabilities(author), abs=1e-9)


def test_a_worker_that_finds_the_start_of_the_log_gone_is_as_good(new_worker):
    veteran, newcomer = new_worker(), new_worker()
    log = lessons_of(veteran, payments(16_000))
    newcomer.read(log[len(log) // 2 :])
    assert 0 < newcomer.engine.task.model.version < veteran.engine.task.model.version * 0.6
    fresh = list(payments(5_000, seed=7))

    def spent(worker):
        answers = worker.score([Record("probe", 0, unlabelled(event)) for event in fresh])
        return sum(5 if a.flag else e["amount"] * e["label"] for a, e in zip(answers, fresh, strict=True))

    never = sum(event["amount"] * event["label"] for event in fresh)
    assert spent(veteran) < never / 2
    assert spent(newcomer) - spent(veteran) < 0.02 * never


def test_a_foreign_record_among_the_lessons_is_skipped_and_a_newer_format_stops_the_worker(new_worker):
    worker = new_worker()
    worker.read([b'{"id": 1}', None, b"\xc1"])
    assert "not lessons" in worker.engine.finish().warnings[0]
    with pytest.raises(StateError, match="format 3; upgrade this one"):
        worker.read([msgspec.msgpack.encode({"format": 3})])


def test_the_budget_of_flags_holds_for_the_group_and_moves_with_a_partition(new_worker):
    log = lessons_of(new_worker(), payments(1_000))
    first, second = (new_worker(decision={"max_flags": 41, "per": "50m"}) for _ in range(2))
    streams = [
        [Record("events", n, unlabelled(e) | {"time": 6e8 + n}) for n, e in enumerate(events)]
        for events in (payments(3_000, seed, first=10_000 * seed) for seed in (1, 2))
    ]
    flags = []
    for worker in (first, second):
        worker.read(log)
        worker.core.holdings.divide_among(2)
    for number in (0, 1):
        first.start(number)
        flags += first.process(streams[number][:2_000], number).predictions
    spent = first.periods(0)
    second.take_over(first.core.checkpoint(0, positions_after(streams[0][:2_000])), streams[0])
    assert second.periods(0) == spent
    flags += second.process(streams[0][2_000:]).predictions
    flags += first.process(streams[1][2_000:], 1).predictions
    assert 30 < sum(prediction.flag for prediction in flags) <= 41


def test_a_note_fits_a_commit_however_long_the_names_of_the_topics():
    def handover(topics):
        offsets = {f"{number}{'x' * 240}[127]": 10**12 + number for number in range(topics)}
        return Handover(offsets, offsets, partitions=128, log_offset=0)

    note = handover(50).to_note()
    assert len(note) <= MAX_NOTE_BYTES
    assert Handover.from_note(note, handover(50).positions) == handover(50)
    with pytest.raises(ConfigError, match="too few for the offsets of 199 topics"):
        handover(200).to_note()


def test_a_new_owner_books_the_decisions_that_were_published(new_worker):
    labels = {"silence": "drop", "sources": [{"topic": "labels"}]}
    first, second = (new_worker(labels=labels, model={"voters": ["linear"]}) for _ in range(2))
    log, events = lessons_of(first, payments(300)), list(payments(200, first=300))
    records = [Record("events", offset, unlabelled(event)) for offset, event in enumerate(events, 300)]
    published = first.process(records).predictions
    handover = first.core.checkpoint(0, {"events": 500})
    # The new owner's model has learned something else by now.
    log += first.messages()
    second.read(log)
    second.engine.task.training.runner.trainer.model.blend.regression.weights[0] += 5
    second.take_over(handover, records, starts={"events": 0})
    second.process([Record("events", offset, label_of(event)) for offset, event in enumerate(events, 500)])
    spent = sum(5 if p.flag else e["amount"] * e["label"] for e, p in zip(events, published, strict=True))
    assert second.status.ours.spent == pytest.approx(spent)


def test_a_handover_reads_as_a_run_note():
    handover = Handover(STARTS, STARTS, partitions=2, amendment_numbers=[7, 40], stream="scored")
    assert RunNote.parse(handover.to_note()) == RunNote("1", "scored")
