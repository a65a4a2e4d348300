import json

import numpy as np
import pytest

from streamcost.config import parse_config
from streamcost.engine.undo.amendments import Undo, event_hashes
from streamcost.events.entities import key_hash
from streamcost.events.features import key_of
from streamcost.events.readings import category_key
from streamcost.history.plan import Plan
from tests.support.changes import A_DAY, HISTORY, ask, card_payments
from tests.support.daemon import as_toml, write_config
from tests.support.payments import COSTS, read_lines, write_lines
from tests.support.reports import DAY, START
from tests.support.streams import Driver, assert_same, unlabelled

pytestmark = pytest.mark.slow

SETTINGS = {"costs": COSTS, "history": HISTORY, "labels": {"wait": "1d"}, "event": {"public": ["card"]}}
CARD = "ann@example.com"
EVENTS = [
    event | {"card": CARD, "label": 1} if number % 40 == 7 else event
    for number, event in enumerate(card_payments(2))
]


def traces_of_the_card():
    """Its name, and every hash that stands for it or for a pair with it."""
    plan = Plan(parse_config(as_toml(SETTINGS)).history)
    devices = {event["device"] for event in EVENTS if event["card"] == CARD}
    entities = plan.entities(np.array([[key_hash(CARD), key_hash(device)] for device in devices], np.uint64))
    as_category = np.array([key_of("card"), category_key(CARD)], "<u4")
    return [CARD.encode(), as_category.tobytes(), *(each.tobytes() for each in entities[:, :2].ravel())]


def found_in(directory, needles):
    content = b"".join(path.read_bytes() for path in directory.iterdir())
    return [needle for needle in needles if needle in content]


@pytest.fixture
def config(tmp_path):
    with Driver(as_toml(SETTINGS), tmp_path / "state") as driver:
        for start in range(0, len(EVENTS), 300):
            driver.send(EVENTS[start : start + 300])
            driver.save()
    return write_config(tmp_path, **SETTINGS)


def test_a_forgotten_entity_is_in_no_file_and_scores_like_one_never_seen_even_after_an_undo(config, command):
    state, needles = config.with_name("state"), traces_of_the_card()
    hers = unlabelled(EVENTS[7]) | {"id": "next", "time": START + 2 * DAY}
    strangers = hers | {"card": "never@seen.example"}
    with Driver(as_toml(SETTINGS), state) as driver:
        assert driver.score([hers])[0].probability > driver.score([strangers])[0].probability
        others = driver.status.events_waiting - sum(e["card"] == CARD for e in EVENTS[-A_DAY:])
    assert found_in(state, needles) == needles

    printed = command("forget", config, f"card={CARD}")
    assert f"{len(EVENTS) // 40} events" in printed
    assert CARD not in printed
    assert found_in(state, needles) == []
    with Driver(as_toml(SETTINGS), state) as driver:
        assert driver.status.events_waiting == pytest.approx(others, abs=1)
        assert driver.score([hers])[0].probability == driver.score([strangers])[0].probability
        ask(driver, Undo(since=START + 1.9 * DAY))
        assert driver.score([hers])[0].probability == driver.score([strangers])[0].probability
    assert found_in(state, needles) == []


def test_an_event_is_forgotten_by_its_id_and_others_are_untouched(config, command):
    state, waiting, ended = config.with_name("state"), EVENTS[-2]["id"], EVENTS[101]["id"]
    with Driver(as_toml(SETTINGS), state) as driver:
        before = driver.score(EVENTS[:20])
    assert "2 events" in command("forget", config, f"id={waiting}", f"id={ended}")
    assert found_in(state, [each.tobytes() for each in event_hashes([waiting, ended])]) == []
    assert "no event with that id" in command("explain", config, waiting, status=1)
    with Driver(as_toml(SETTINGS), state) as driver:
        assert_same(driver.score(EVENTS[:20]), before)
    assert "did you mean 'card'" in command("forget", config, "crad=1", status=2)
    assert "FIELD=VALUE" in command("forget", config, "card", status=2)
    assert "holds no history" in command("forget", config, "card=nobody")


def test_private_values_show_in_no_reason_report_log_or_dead_letter(tmp_path, command):
    events = [
        event | {"note": f"for {event['card']}", "billing": {"street": "Quince Road", "fee": 1}}
        for event in EVENTS[:700]
    ]
    events += [events[7] | {"id": "x", "amount": "lots"}, events[7] | {"id": "y", "billing": {"fee": CARD}}]
    file = write_lines(tmp_path / "events.jsonl", events)
    file.write_text(file.read_text() + json.dumps(events[7])[:-9] + "\n")
    settings = SETTINGS | {
        "costs": COSTS | {"false_positive": "4 + billing.fee"},
        "rules": [{"name": "known", "when": f'card == "{CARD}" and amount > 100', "action": "flag"}],
    }

    def shown(*private):
        event = SETTINGS["event"] | {"text": ["note"], "private": list(private)}
        config = write_config(tmp_path, **settings | {"event": event})
        outputs = {name: tmp_path / name for name in ("predictions", "dead-letters", "summary", "report")}
        options = [part for name, path in outputs.items() for part in (f"--{name}", path)]
        return [command("replay", config, file, *options), *(path.read_text() for path in outputs.values())]

    _, predictions, dead_letters, _, report = shown()
    assert all(CARD in text for text in (predictions, dead_letters, report))
    for text in shown("Card", "note", "billing"):
        assert not any(value in text for value in ("ann@", "example", "Quince", "card-"))
    assert [letter["reason"] for letter in read_lines(tmp_path / "dead-letters")] == [
        *["bad_cost"] * 2,
        "bad_json",
    ]
    assert '"amount": "lots"' in read_lines(tmp_path / "dead-letters")[0]["record"]
    assert "event.private" in command("replay", tmp_path / "stream.toml", file, "--by", "card", status=2)
