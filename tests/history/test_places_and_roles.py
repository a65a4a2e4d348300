"""What an event is told about its places, and about its entities in their other roles."""

import math
import random
import re

import pytest

from streamcost.config import parse_config
from streamcost.control.forget import erasure_of
from streamcost.errors import ConfigError
from streamcost.history.features import FeatureGroup
from streamcost.history.plan import Role
from tests.support.changes import ask
from tests.support.daemon import as_toml
from tests.support.history import EVER, HOUR, START, payment
from tests.support.payments import COSTS
from tests.support.streams import Driver, run

PARIS, LONDON, SYDNEY = (48.8566, 2.3522), (51.5074, -0.1278), (-33.8688, 151.2093)
PLACES = [["ip_lat", "ip_lon"], ["home_lat", "home_lon"]]
TRAVEL = {"keys": ["account_id"], "places": PLACES}
ROLES = {"keys": ["sender", "receiver"], "values": ["amount"], "same": [["sender", "receiver"]]}


def config(history, **more):
    return as_toml({"costs": COSTS, "history": history, **more})


def visit(key, hours, ip, home=PARIS, account="A"):
    coordinates = dict(zip((name for place in PLACES for name in place), (*ip, *home), strict=True))
    return {"id": key, "time": START + hours * HOUR, "amount": 50, "account_id": account} | coordinates


def transfer(key, hours, sender, receiver, amount=100, **more):
    return payment(key, hours, amount=amount, sender=sender, receiver=receiver, **more)


def features(driver, event):
    engine = driver.engine
    bag = engine.feed.look_up(engine.assignment.partitions[0], driver.batch([event])).features.history
    return dict(zip(engine.history.maker.features, bag.values.tolist(), strict=True))


def travel(driver, event, place="ip_lat"):
    """The kilometres and the speed from the account's last place."""
    found = features(driver, event).items()
    return [number for each, number in found if (each.group, each.value) == (FeatureGroup.TRAVEL, place)]


def in_role(driver, event, role, *fields):
    found = features(driver, event).items()
    return {(f.name, f.half_life / HOUR): number for f, number in found if f.kind == (role, fields)}


def test_the_distance_between_two_places_needs_no_key():
    with Driver(config({"places": PLACES})) as driver:
        driver.send([visit("a", 0, LONDON)])
        assert list(features(driver, visit("b", 0, LONDON)).values()) == [pytest.approx(343.6, abs=0.2)]
        assert driver.store.waiting.get(["a"]).features().history.values[0] == pytest.approx(343.6, abs=0.2)
        for nowhere in [(None, 2), (91, 2), ("north", 2), (48, 1e300)]:
            assert math.isnan(*features(driver, visit("b", 0, nowhere)).values())


@pytest.mark.parametrize("poll", [1, 9])
def test_the_last_place_is_the_latest_in_time_that_was_known(poll, tmp_path):
    events = [
        visit("a", 0, SYDNEY),
        visit("b", 2, LONDON),
        visit("late", 1, SYDNEY),
        visit("nowhere", 3, (None, None)),
        visit("stranger", 3, SYDNEY, account="B"),
        {"id": "a", "label": 1},
    ]
    with Driver(config(TRAVEL), tmp_path) as driver:
        driver.engine.steps.end = 1_000
        for start in range(0, len(events), poll):
            driver.send(events[start : start + poll])
        driver.restart()
        assert travel(driver, visit("next", 4, PARIS)) == pytest.approx([343.6, 171.8], abs=0.2)
        assert travel(driver, visit("next", 4, PARIS), "home_lat") == [0, 0]
        assert all(map(math.isnan, travel(driver, visit("next", 4, PARIS, account="new"))))


def test_places_may_come_and_go_on_a_warm_state(tmp_path):
    with Driver(config({"keys": ["account_id"]}), tmp_path) as driver:
        driver.send([visit("a", 0, SYDNEY)])
        driver.restart(config(TRAVEL))
        assert math.isnan(travel(driver, visit("next", 1, PARIS))[0])
        driver.send([visit("b", 1, SYDNEY, LONDON)])
        driver.restart(config(TRAVEL | {"places": PLACES[1:]}))
        assert travel(driver, visit("next", 2, PARIS), "home_lat")[0] == pytest.approx(343.6, abs=0.2)
        assert in_role(driver, visit("next", 2, PARIS), Role.KEY, "account_id")["events", EVER] == 2


@pytest.mark.slow
def test_a_journey_that_nobody_could_make_is_flagged_and_told():
    generator, events = random.Random(0), []
    cities = [(generator.uniform(-60, 60), generator.uniform(-180, 180)) for _ in range(30)]
    for number in range(1_200):
        label = int(number > 30 and generator.random() < 0.08)
        city = generator.choice(cities) if label else cities[number % 30]
        account = f"ann{number % 30}@mail.example"
        events.append(visit(number, number / 15, city, cities[number % 30], account) | {"label": label})
    ignored = [name for place in PLACES for name in place]
    for history, pattern in [
        (TRAVEL | {"places": PLACES[:1]}, r"ip: [\d,]+0 km from this account's last place, 2 hours ago"),
        ({"places": PLACES}, r"ip: [\d,]+0 km from home"),
    ]:
        predictions = run(events, config(history, event={"ignore": ignored})).predictions[600:]
        frauds = [p for p, event in zip(predictions, events[600:], strict=True) if event["label"]]
        told = [p for p in frauds if any(re.fullmatch(pattern, c.text or "") for c in p.reasons)]
        assert len(told) > 0.75 * len(frauds)
        assert not any(re.search(r"ann\d+@|\d\.\d{4}", str(p.reasons)) for p in told)


def test_a_sender_is_told_what_it_has_received():
    with Driver(config(ROLES)) as driver:
        driver.send([transfer("a", 0, "X", "M", 300, label=1), transfer("b", 0, "Y", "M", 500)])
        event = transfer("next", 1, "M", "X", 400)
        as_receiver = in_role(driver, event, Role.OTHER, "sender", "receiver")
        assert [as_receiver[name, EVER] for name in ("events", "positives")] == [2, 1]
        assert as_receiver["against sum", 1] == pytest.approx(0, abs=1e-5)
        as_sender = in_role(driver, event, Role.KEY, "sender")
        assert [as_sender[name, EVER] for name in ("events", "positives", "positives in any role")] == [
            0,
            0,
            1,
        ]
        assert in_role(driver, event, Role.OTHER, "receiver", "sender")["positives", EVER] == 1
        assert in_role(driver, event, Role.REVERSE, "sender", "receiver")["since last", 0] == HOUR
        again = in_role(driver, transfer("next", 1, "X", "M"), Role.REVERSE, "sender", "receiver")
        assert again["events", EVER] == 0


def test_a_transfer_to_oneself_does_not_see_itself():
    with Driver(config(ROLES)) as driver:
        driver.send([transfer("a", 0, "M", "M", label=1)])
        values = driver.store.waiting.get(["a"]).features().history.values
        for feature, value in zip(driver.engine.history.maker.features, values, strict=True):
            assert feature.name not in ("events", "positives") or value == 0


@pytest.mark.slow
def test_money_that_goes_straight_out_again_is_flagged_and_told():
    generator, events = random.Random(0), []
    while len(events) < 1_500:
        sender, mule, receiver = (f"a{generator.randrange(2_000)}" for _ in range(3))
        amount, hours = generator.lognormvariate(5, 0.5), len(events) / 20
        events.append(transfer(len(events), hours, sender, mule, amount, label=0))
        if generator.random() < 0.1:
            events.append(transfer(len(events), hours + 0.05, mule, receiver, 0.97 * amount, label=1))
    pairs = list(zip(events, run(events, config(ROLES)).predictions, strict=True))[750:]
    assert sum(p.flag != event["label"] for event, p in pairs) < 0.03 * len(pairs)
    told = " ".join(cause.text or "" for _, p in pairs for cause in p.reasons)
    assert "sender as receiver: 1 event so far, the last 3 minutes ago" in told
    assert "amount: 1.0 times this sender's total as receiver in about 1h" in told


def test_the_features_are_the_same_to_the_bit_however_the_stream_is_cut(tmp_path):
    generator, records = random.Random(0), []
    for number in range(300):
        hours, accounts = number / 30 + generator.choice([0, 0, -1]), generator.choices("ABCDE", k=2)
        places = generator.choices([PARIS, LONDON, SYDNEY, (None, None)], k=2)
        records.append(visit(str(number), hours, *places) | transfer(str(number), hours, *accounts, number))
        if number % 7 == 6:
            records.append({"id": str(number - 3), "label": 1})
    settings = config(ROLES | {"places": PLACES}, model={"learn": False})
    with Driver(settings) as whole, Driver(settings, tmp_path) as cut:
        whole.send(records)
        while cut.offset < len(records):
            cut.send(records[cut.offset : cut.offset + generator.randint(1, 9)])
            if generator.random() < 0.05:
                cut.restart()
        first, second = (each.store.waiting.get(list(map(str, range(300)))) for each in (whole, cut))
    assert len(first) == 300
    assert first.features().history.values.tobytes() == second.features().history.values.tobytes()


def test_a_private_place_gives_no_distance_in_a_reason():
    with Driver(config({"places": PLACES}, event={"private": ["home_lon"]})) as driver:
        describer = driver.engine.task.describer
        events = driver.engine.feed.look_up(None, driver.batch([visit("a", 0, LONDON)]))
        cause = describer.discreet(describer.cause(events, 0, describer.history_subjects[0], 1.0))
    assert (cause.field, cause.value, cause.text) == ("home_lon", None, None)


@pytest.mark.parametrize("role", ["sender", "receiver"])
def test_an_entity_is_forgotten_in_both_roles(role):
    with Driver(config(ROLES)) as driver:
        driver.send([transfer("a", 0, "X", "M"), transfer("b", 1, "M", "Y"), transfer("c", 2, "X", "Y")])
        erasure = erasure_of([(role, "M")], driver.config)
        assert ask(driver, erasure).removal.events == 2
        found = features(driver, transfer("next", 3, "M", "M"))
        assert not any(number for feature, number in found.items() if feature.name == "events")
        assert (
            in_role(driver, transfer("next", 3, "Y", "X"), Role.REVERSE, "sender", "receiver")["events", EVER]
            == 1
        )


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (ROLES | {"same": [["sender", "reciever"]]}, "not one of history.keys; did you mean 'receiver'"),
        (ROLES | {"same": [["sender", "sender"]]}, "holds 'sender' twice"),
        (ROLES | {"same": [["sender"]]}, "history.same"),
        ({"places": [["lat"]]}, "history.places"),
        ({"places": [["lat", "label"]]}, "known only with the label"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(history, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(config(history))
