import json

import msgspec
import pytest

from streamcost.control.forget import erasure_of
from streamcost.control.requests import Explain, Preview
from streamcost.engine.undo.amendments import Undo
from tests.support.changes import ask, card_payments
from tests.support.daemon import as_toml
from tests.support.documents import tickets, toml_of
from tests.support.payments import COSTS
from tests.support.reports import DAY, START
from tests.support.streams import Driver, unlabelled

EVENTS = card_payments(3)
SETTINGS = {"costs": COSTS, "labels": {"wait": "3h"}, "state": {"undo": "3d"}}
FIRST_DAYS = 2 * len(EVENTS) // 3


def explained(driver, event):
    return ask(driver, Explain(event["id"])).explanation


def published(prediction):
    return json.loads(msgspec.json.encode(prediction))


def kept(driver):
    return {key for events, _ in driver.store.decisions().scan() for key in events.keys}


def test_flagged_and_positive_events_are_explained_as_they_were_decided(tmp_path, command):
    rule = {"name": "large", "when": "amount > 200", "action": "flag"}
    with Driver(as_toml(SETTINGS | {"rules": [rule]}), tmp_path / "state") as driver:
        predictions = driver.send(EVENTS[:FIRST_DAYS])
        driver.restart(as_toml(SETTINGS))
        driver.send(EVENTS[FIRST_DAYS:])
        pairs = list(zip(EVENTS, predictions, strict=False))
        assert kept(driver) >= {event["id"] for event, p in pairs if p.flag or event["label"]}
        assert kept(driver).isdisjoint(event["id"] for event, p in pairs if not (p.flag or event["label"]))
        flags = [(event, p) for event, p in pairs if p.flag and p.ready]
        assert {p.decided_by for _, p in flags} == {"rule", "cost"}
        for event, prediction in flags:
            found = explained(driver, event)
            assert found.items() >= published(prediction).items()
            assert (found["label"], found["wait"], found["is_current_config"]) == (
                event["label"],
                "ended",
                False,
            )
        driver.save()

    (config := tmp_path / "config.toml").write_text(as_toml(SETTINGS))
    event = next(event for event, p in flags if p.decided_by == "rule")
    assert "the rule 'large' matched" in command(
        "explain", config, event["id"], "--state", tmp_path / "state"
    )


@pytest.mark.parametrize(
    ("limit", "oldest"), [({"decisions": "1d"}, 1.9 * DAY), ({"max_decisions": 20}, DAY)]
)
def test_the_kept_decisions_level_off(tmp_path, limit, oldest):
    with Driver(as_toml(SETTINGS | {"state": limit}), tmp_path) as driver:
        driver.send(EVENTS)
        times = [event["time"] for event in EVENTS if event["id"] in kept(driver)]
    assert 20 <= len(times) <= limit.get("max_decisions", len(EVENTS))
    assert min(times) > START + oldest


def test_a_clock_that_is_years_ahead_for_a_day_erases_none(tmp_path):
    with Driver(as_toml(SETTINGS), tmp_path) as driver:
        driver.send(EVENTS[:720])
        before = kept(driver)
        driver.send([event | {"time": event["time"] + 900 * DAY} for event in EVENTS[720:1_440]])
        assert driver.engine.now > START + 900 * DAY
        assert kept(driver) > before > set()


def test_a_kill_takes_them_back_to_the_checkpoint(tmp_path):
    with Driver(as_toml(SETTINGS), tmp_path) as driver:
        driver.send(EVENTS[:FIRST_DAYS])
        driver.save()
        saved = kept(driver)
        driver.send(EVENTS[FIRST_DAYS:])
        whole = kept(driver)
    with Driver(as_toml(SETTINGS), tmp_path) as driver:
        assert kept(driver) == saved
        driver.send(EVENTS[FIRST_DAYS:])
        assert kept(driver) == whole > saved


def test_undo_and_forget_reach_them(tmp_path):
    with Driver(as_toml(SETTINGS), tmp_path) as driver:
        predictions = driver.send(EVENTS)
        fraud = next(event for event in EVENTS if event["label"])
        ask(driver, Undo(since=START, until=fraud["time"] + 1))
        assert explained(driver, fraud)["label"] is None

        # The journal and the lessons would find these too, if they were kept for longer.
        driver.restart(as_toml(SETTINGS | {"state": {"undo": "0s"}}))
        driver.send(
            [event | {"id": f"n{event['id']}", "time": event["time"] + 3 * DAY} for event in EVENTS[:300]]
        )
        hers = {event["id"] for event in EVENTS if event["card"] == fraud["card"]}
        before, erasure = kept(driver), erasure_of([("card", fraud["card"])], driver.config)
        assert ask(driver, Preview(erasure)).removal.events >= len(hers & before) > 0
        assert kept(driver) == before
        ask(driver, erasure)
        assert {key for key in before - kept(driver) if key[0] != "n"} == hers & before
        assert any(p.flag and p.id in kept(driver) for p in predictions)


def test_a_flag_that_becomes_a_stub_keeps_its_reasons_and_gets_its_label(tmp_path):
    settings = SETTINGS | {"labels": {"wait": "1d", "max_waiting": 100}}
    with Driver(as_toml(settings), tmp_path) as driver:
        driver.send(EVENTS[:720])
        flags = [p for p in driver.send(list(map(unlabelled, EVENTS[720:1_300]))) if p.flag]
        join = driver.engine.assignment.joins()[0]
        stub = next(p for p in flags if p.reasons and not join.waiting_for([p.id]).rows["reasons_size"])
        found = explained(driver, {"id": stub.id})
        assert (found["wait"], found["reasons"]) == ("waiting", published(stub)["reasons"])
        driver.send([{"id": stub.id, "label": 1}, *EVENTS[1_300:]])
        found = explained(driver, {"id": stub.id})
        assert (found["wait"], found["label"], found["reasons"]) == ("ended", 1, published(stub)["reasons"])


def test_the_silence_of_a_blocked_event_is_no_label(tmp_path):
    settings = SETTINGS | {"labels": {"wait": "3h", "silence": "negative"}, "decision": {"blocks": True}}
    with Driver(as_toml(settings), tmp_path) as driver:
        driver.send(EVENTS[:720])
        flag = next(p for p in driver.send(list(map(unlabelled, EVENTS[720:1_200]))) if p.flag)
        found = explained(driver, {"id": flag.id})
    assert (found["wait"], found["label"]) == ("ended", None)


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_of_documents_the_flags_and_the_mistakes_are_kept(tmp_path, kind):
    def is_notable(event, prediction):
        if kind == "tags":
            return prediction.flag or event["label"]
        return {prediction.action, next(iter(prediction.probabilities))} != {event["label"]}

    events = tickets(300, kind=kind)
    with Driver(toml_of(kind, labels={"wait": "1h"}), tmp_path) as driver:
        pairs = list(zip(events, driver.send(events), strict=True))[100:200]
        found = [(explained(driver, event), event, prediction) for event, prediction in pairs]
    assert 0 < sum(own is not None for own, _, _ in found) < 100
    for own, event, prediction in found:
        assert (own is not None) == bool(is_notable(event, prediction))
        if own:
            assert (own["label"], own["action"]) == (event["label"], prediction.action)
            assert own.get("reasons") == published(prediction).get("reasons")
