"""Rules and baselines that read the history and the model."""

import math
import random
import sqlite3

import pytest

from streamcost import Stream
from streamcost.config import parse_config
from streamcost.control.forget import erasure_of
from streamcost.errors import ConfigError, StateError
from streamcost.events.records import Record
from streamcost.history.recent import Operand
from tests.support.changes import ask
from tests.support.daemon import as_toml, write_config
from tests.support.history import HOUR, payment
from tests.support.payments import COSTS
from tests.support.peer import STARTS, Peer
from tests.support.streams import Driver, payments, run

VELOCITY = 'count(card, "1h") >= 2'
QUERIES = ['count(card, "1h")', 'total(amount, card, "3h")', 'distinct(card, terminal, "2h")']


def settings(*conditions, **more):
    rules = [{"name": f"r{n}", "when": when, "action": "flag"} for n, when in enumerate(conditions)]
    return {"costs": COSTS, "rules": rules, "model": {"learn": False}} | more


def config(*conditions, **more):
    return as_toml(settings(*conditions, **more))


def answers(driver, event, number=0):
    engine = driver.engine
    return (
        engine.feed.look_up(engine.assignment.partitions[number], driver.batch([event])).answers[0].tolist()
    )


def by_hand(earlier, event):
    def within(hours, key):
        return [e for e in earlier if e[key] == event[key] and 0 <= event["time"] - e["time"] < hours * HOUR]

    total = math.fsum(e["amount"] or 0 for e in within(3, "card"))
    return [len(within(1, "card")), total, len({e["card"] for e in within(2, "terminal")})]


def test_the_windows_are_exact_however_the_stream_is_polled_and_restarted(tmp_path):
    generator, events, hours = random.Random(0), [], 0
    for number in range(600):
        hours += generator.choice([0, 0, 1 / 64, 1 / 8, 1 / 4]) + 30 * (number == 400)
        card, amount = generator.choice(["hot"] * 9 + list(range(20))), generator.choice([None, 0.1, 19.99])
        events.append(payment(number, hours, card, generator.randrange(2), amount, cost_fn=1))
    costs = {"false_negative": 9, "false_positive": 1}
    with Driver(config(*(f"{query} > 99" for query in QUERIES), costs=costs), tmp_path) as driver:
        while (done := driver.offset) < len(events):
            assert answers(driver, events[done]) == by_hand(events[:done], events[done])
            driver.send(events[done : done + generator.randint(1, 12)])
            if generator.random() < 0.3:
                driver.save() if generator.random() < 0.8 else driver.restart()


def test_an_event_out_of_order_counts_where_its_time_belongs():
    with Driver(config(VELOCITY)) as driver:
        driver.send([payment("a", 5), payment("b", 0), payment("c", 4.5), payment("a", 5)])
        assert [answers(driver, payment("next", hours)) for hours in (0.5, 4.75, 5, 5.5)] == [
            [1],
            [1],
            [2],
            [1],
        ]


def test_a_busy_entity_takes_bounded_room_and_its_count_stays_close():
    with Driver(config(VELOCITY)) as driver:
        driver.send([payment(n, n / 1_000) for n in range(3_000)])
        assert answers(driver, payment("next", 3))[0] == pytest.approx(999, rel=0.01)
        assert answers(driver, payment("next", 3.9695)) == [30]
        [track] = driver.engine.history.queries.tracks.values()
        assert max(map(len, track.lists.values())) < 300


def test_lists_that_no_window_reaches_leave_the_memory_and_the_state(tmp_path):
    with Driver(config(VELOCITY), tmp_path) as driver:
        for day in range(6):
            driver.send([payment(f"{day}-{n}", 24 * day + n / 2, f"{day}-{n}") for n in range(48)])
            driver.save()
        [track] = driver.engine.history.queries.tracks.values()
    with sqlite3.connect(tmp_path / "state.sqlite") as database:
        assert database.execute("SELECT count(*) FROM tracks").fetchone()[0] == len(track.lists) < 80
        database.execute("UPDATE tracks SET body = zeroblob(length(body))")
    with pytest.raises(StateError, match="the history fails its checksum"):
        Driver(config(VELOCITY), tmp_path)


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("previous(country, card) != country", [False, False, False, True, False]),
        ('previous(country, card) == "fr"', [False, True, True, True, False]),
        ('previous(country, card) in ["DE", "IT"]', [False, False, False, False, True]),
        ('previous(country, card) == ""', [True, False, False, False, False]),
        ("amount > 3 * previous(amount, card)", [False, True, False, False, False]),
        ("previous(amount, card) == 40", [False, False, True, True, False]),
        ("reports(card) == 1", [False, False, True, True, True]),
        ('count(absent, "1h") < 1', [False] * 5),
    ],
)
def test_a_rule_reads_earlier_events(when, expected):
    events = [
        payment("a", 0, country="FR"),
        payment("b", 1, country=" fr", amount=40, label=1),
        payment("c", 2, country=None, amount=40),
        payment("d", 3, country="DE"),
        payment("e", 900, country="DE"),
    ]
    assert [p.flag for p in run(events, config(when)).predictions] == expected


def test_a_report_counts_in_either_role_until_it_is_taken_back():
    history = {"keys": ["card", "terminal"], "same": [["card", "terminal"]]}
    with Driver(config("reports(card) > 0", history=history)) as driver:
        driver.send([payment("a", card="X", terminal="M", label=1)])
        assert answers(driver, payment("next", card="M")) == [1]
        driver.send([{"id": "a", "label": 0}])
        assert answers(driver, payment("next", card="M")) == [0]


def test_the_first_rule_decides_and_says_what_it_found():
    events = [payment(n, n / 10, amount=amount) for n, amount in enumerate([10, 900, 900, 10])]
    with Stream(settings(VELOCITY, "amount > 500")) as stream:
        predictions = stream.process(events)
    assert [p.get("rule") for p in predictions] == [None, "r1", "r0", "r0"]
    assert predictions[3]["reasons"][0]["text"] == f'rule r0: {VELOCITY}; count(card, "1h") is 3'


def test_a_score_sees_the_history_and_does_not_change_it():
    with Driver(config(VELOCITY)) as driver:
        driver.send([payment("a")])
        assert [p.flag for p in driver.score([payment("b"), payment("c"), payment("d")])] == [False] * 3
        driver.send([payment("b")])
        assert [p.flag for p in driver.score([payment("c"), payment("d", card="other")])] == [True, False]


def test_a_baseline_reads_the_history_and_changes_no_prediction():
    events = [payment(n, n / 10, amount=100, label=int(n > 0)) for n in range(4)]
    driver = run(events, as_toml({"costs": COSTS, "baselines": {"velocity": VELOCITY}}))
    assert driver.status.money.baselines["velocity"].spent == 100 + 5 + 5
    plain = run(events, as_toml({"costs": COSTS})).predictions
    assert [p.probability for p in driver.predictions] == [p.probability for p in plain]


def test_a_rule_reads_the_model_once_that_is_ready():
    driver = run(
        payments(400), config("@probability > 0.6", model={}, baselines={"sure": "@probability > 0.6"})
    )
    ruled = [p.decided_by == "rule" for p in driver.predictions]
    assert ruled == [p.ready and p.probability > 0.6 for p in driver.predictions]
    assert any(ruled)
    assert driver.status.money.baselines["sure"].spent < driver.status.money.baselines["sure"].never
    assert not [warning for warning in driver.warnings if "@probability" in warning]


def test_a_reload_keeps_what_is_still_asked_and_starts_the_rest_empty(tmp_path):
    with Driver(config(), tmp_path) as driver:
        driver.send([payment("a")])
        driver.stored.configure(parse_config(config(VELOCITY)))
        driver.send([payment("b"), payment("c")])
        driver.save()
        wider = config('total(amount, terminal, "1d") > 1', 'count(card, "1d") > 1')
        driver.stored.configure(parse_config(wider))
        driver.send([payment("d", 2), {"id": "b", "label": 1}])
        driver.restart(wider)
        assert answers(driver, payment("next", 3)) == [10, 3]
        driver.stored.configure(parse_config(config()))
        driver.restart(wider)
        assert answers(driver, payment("next", 3)) == [0, 0]


def test_a_forgotten_card_leaves_its_own_lists_and_those_of_its_terminals(tmp_path):
    conditions = [VELOCITY, 'distinct(card, terminal, "1d") > 9', 'previous(card, terminal) == "ann"']
    with Driver(config(*conditions, event={"ignore": ["card"]}), tmp_path) as driver:
        driver.send([payment("a", card="bob"), payment("b", card="ann"), payment("c", card="ann")])
        driver.save()
        assert driver.score([payment("next", card="new")])[0].flag
        erasure = erasure_of([("card", "ann")], driver.config)
        assert ask(driver, erasure).removal.events == 2
        driver.restart()
        assert answers(driver, payment("next", card="ann")) == pytest.approx([0, 1, math.nan], nan_ok=True)
        assert answers(driver, payment("next", card="bob"))[0] == 1


def test_forget_takes_a_value_that_only_a_rule_has_kept_off_the_disk(tmp_path, command):
    path = write_config(
        tmp_path, **settings('distinct(card, terminal, "1d") > 9', event={"ignore": ["card"]})
    )
    mark, state = Operand("card", is_marked=True).read(["ann"]).tobytes(), tmp_path / "state"
    with Driver(path.read_text(), state) as driver:
        driver.send([payment("a", card="bob"), payment("b", card="Ann")])
        driver.save()
    assert any(mark in file.read_bytes() for file in state.iterdir())
    assert "1 event" in command("forget", path, "card=Ann")
    assert not any(mark in file.read_bytes() for file in state.iterdir())


def test_workers_count_each_others_events_across_a_reload_and_a_takeover(stack):
    first, second = (stack.enter_context(Peer(parse_config(config(VELOCITY)))) for _ in range(2))
    for number, peer in enumerate((first, second)):
        peer.core.holdings.divide_among(2)
        peer.start(number)
    second.process([Record("other", 0, payment("a"))], 1)
    second.engine.configure(parse_config(config(VELOCITY, 'total(amount, terminal, "1d") > 99')))
    second.process([Record("other", 1, payment("b"))], 1)
    first.read(log := second.messages())
    stream = [Record("events", 0, payment("c"))]
    assert [p.rule for p in first.process(stream).predictions] == ["r0"]
    second.read(log + first.messages())
    assert answers(second, payment("next"), 1)[0] == 3

    second.take_over(first.core.checkpoint(0, STARTS | {"events": 1}), stream)
    [rebuilt] = second.engine.task.as_decided(second.core.holdings.held[0].store.get(["c"]))
    assert (rebuilt.flag, rebuilt.rule) == (True, "r0")
    assert answers(second, payment("next"), 1)[0] == 3


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (settings("count(card) > 5"), r'count\(card\) does not fit count\(card, "1h"\)'),
        (settings("count(card, 1h) > 5"), r"needs '\)'"),
        (settings('count(card, "an hour") > 5'), "not a duration"),
        (settings('count(card, "0s") > 5'), "above 0"),
        (settings('total(amount * 2, card, "1d") > 5'), "does not fit total"),
        (settings('cuont(card, "1h") > 5'), "did you mean 'count'"),
        (settings("previous(label, card) == 1"), "known only with the label"),
        (settings('endswith(previous(email, card), "x")'), "keeps only a hash"),
        (settings(VELOCITY, history={"spans": [100]}), "needs the events' times"),
        ({"baselines": {"b": "count(card) > 5"}}, "does not fit"),
        ({"baselines": {"b": 'count(card, "1 hr") > 5'}}, "not a duration"),
        ({"fields": {"n": 'count(card, "1h")'}}, "fields.n: .* only rules and baselines"),
        ({"event": {"where": "reports(card) > 0"}}, "only rules and baselines"),
        ({"event": {"blocked": "@probability > 0.5"}}, "only to rules and baselines"),
        ({"costs": {"false_negative": "amount * @probability"}}, "only to rules and baselines"),
    ],
)
def test_a_misuse_is_refused_with_its_cause(more, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(as_toml({"costs": COSTS} | more))
