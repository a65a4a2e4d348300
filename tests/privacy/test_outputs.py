"""No output, and no file of the state, has personal data, although the config names none."""

import json
import logging
import tomllib

import pytest

from streamcost.cli import logs
from tests.support.daemon import RunningDaemon, as_toml, write_config
from tests.support.payments import START, read_lines, unlabelled
from tests.support.personal import CARD, COSTS, leaks, people, personal_payments, spaced
from tests.support.records import write
from tests.support.streams import Driver, run

THIEF = people()[0]
LAST_FOUR = f"****{THIEF['card'][-4:]}"


def everything(person):
    return {
        "card": spaced(person["card"], "-"),
        "email": f"{person['mailbox']}@example.com",
        "iban": person["iban"],
        "cvv": "737",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (lambda p: {"x": int(p["card"])}, LAST_FOUR),
        (lambda p: {"x": {"y": spaced(p["card"])}}, LAST_FOUR),
        (lambda p: {"x": [f"{p['mailbox']}@example.com"]}, "***@example.com"),
        (lambda p: {"x": "." * 85 + spaced(p["iban"])}, f"DE****{THIEF['iban'][-4:]}"),
        (lambda p: {"x": {f"{p['mailbox']}@example.com": 1}}, "field='***@example.com"),
        (lambda p: {"note": f"Write to {p['mailbox'].upper()}@example.com"}, "***"),
        (lambda p: {"note": f"use {p['card']}"}, LAST_FOUR),
    ],
    ids=["number", "nested", "list", "cut", "key", "word", "card as a word"],
)
def test_reasons_are_masked(fields, expected):
    settings = as_toml({"costs": COSTS, "event": {"text": ["note"]}})
    reasons = str([p.reasons for p in run(list(personal_payments(400, fields)), settings).predictions])
    assert (leaks(reasons), expected in reasons) == ([], True)


def test_no_group_of_a_cards_digits_is_given_as_a_word():
    events = personal_payments(400, lambda person: {"note": f"use {spaced(person['card'])}"})
    driver = run(list(events), as_toml({"costs": COSTS, "event": {"text": ["note"]}}))
    words = {cause.word for prediction in driver.predictions for cause in prediction.reasons}
    assert "***" in words
    assert words.isdisjoint(part for thief in people()[:2] for part in spaced(thief["card"]).split()[:3])


@pytest.mark.slow
def test_nothing_that_a_replay_or_a_command_gives_has_personal_data(tmp_path, command):
    events = list(personal_payments(500, everything))
    events[9]["amount"] = events[9]["email"]
    events[-1] |= everything(THIEF)
    file, state = write(tmp_path / "events.csv", events), tmp_path / "state"
    with open(file, "a") as more:
        more.write(
            f"torn,737,{THIEF['card']}\n" + ",".join(map(str, (events[-1] | {"id": "z"}).values())) + "\n"
        )
    rule = {"name": "known", "when": f'iban == "{people()[1]["iban"]}"', "action": "flag"}
    config = write_config(tmp_path, costs=COSTS, history={"keys": ["card", "email", "iban"]}, rules=[rule])
    outputs = {name: tmp_path / name for name in ("predictions", "dead-letters", "summary", "report")}
    options = [part for name, path in outputs.items() for part in (f"--{name}", path)]

    said = {"replay": command("replay", config, file, "--by", "card", "--state", state, *options)}
    said |= {name: path.read_text() for name, path in outputs.items()}
    said |= {"explain": command("explain", config, "z"), "inspect": command("inspect", state)}
    said |= {"json": command("explain", config, "z", "--json"), "init": command("init", file)}
    said |= {path.name: path.read_bytes().decode("latin-1") for path in state.iterdir() if path.is_file()}
    assert {name: found for name, text in said.items() if (found := leaks(text))} == {}
    assert all(LAST_FOUR in said[name] for name in ("predictions", "summary", "report", "dead-letters"))
    assert "737" not in str([letter["record"] for letter in read_lines(outputs["dead-letters"])])


@pytest.mark.slow
def test_a_public_field_is_shown_and_explain_masks_it_once_it_no_longer_is(tmp_path, command):
    events = list(personal_payments(400, lambda person: {"email": everything(person)["email"]}))
    with Driver(as_toml({"costs": COSTS, "event": {"public": ["email"]}}), tmp_path / "state") as driver:
        *_, last = (p for p in driver.send(events) if leaks(str(p.reasons)))
        driver.save()
    explained = command("explain", write_config(tmp_path, costs=COSTS), last.id)
    assert (leaks(explained), "***@example.com" in explained) == ([], True)


def test_warnings_are_masked_and_an_id_that_is_personal_still_joins():
    address = everything(THIEF)["email"]
    config = as_toml({"costs": COSTS, "event": {"where": 'card == "none"'}})
    [skipped] = (w for w in run(list(personal_payments(9, everything)), config).warnings if "skipped" in w)
    assert (leaks(skipped), "card = '****" in skipped) == ([], True)

    events = [{"id": key, "amount": 5} for key in (address, int(CARD))]
    strays = [{"id": person["iban"], "label": 1} for person in people()]
    assert "(such as '***@example.com')" in str(run([*events, *strays], as_toml({"costs": COSTS})).warnings)
    driver = run([*events, {"id": address, "label": 1}, {"id": CARD, "label": 1}], as_toml({"costs": COSTS}))
    assert ([p.id for p in driver.predictions], driver.status.labels_waiting) == ([address, int(CARD)], 0)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_logs_are_masked_with_their_tracebacks(log_format, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    try:
        float(everything(THIEF)["email"])
    except ValueError:
        logs.set_up(log_format).exception("%s failed", THIEF["card"])
    logged = capsys.readouterr().err
    assert (leaks(logged), LAST_FOUR in logged, "***@example.com" in logged) == ([], True, True)


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_init_proposes_private_and_gives_personal_data_no_role_that_would_show_it(name, tmp_path, command):
    everyone = iter(people(300))

    def fields(_):
        person = next(everyone)
        own = {"cc_number": int(person["card"]), "contact": f"{person['mailbox']}@example.com"}
        return own | {"payout": spaced(person["iban"]), "cvc": int(person["card"][-3:]), "last_name": "Lee"}

    events = [event | {"id": None, "cvv_result": "M"} for event in personal_payments(300, fields)]
    guessed = command("init", write(tmp_path / name, events)).partition("\nwarning: ")[0]
    event = tomllib.loads(guessed)["event"]
    assert event["private"] == ["cc_number", "contact", "payout", "cvc", "last_name"]
    assert (event["id"], guessed.count('"cvc"')) == ("no id", 1)


def test_a_daemons_answers_are_masked_and_forget_reaches_those_that_outlive_their_events(tmp_path, command):
    config = write_config(
        tmp_path,
        costs=COSTS,
        labels={"wait": "10h"},
        state={"dir": "state", "decisions": "0s"},  # So that nothing but its answer outlives an event.
        files={"events": "events.jsonl", "predictions": "out.jsonl"},
        http={"listen": "127.0.0.1:0", "ingest": True},
    )
    events = list(personal_payments(400, lambda p: {"email": everything(p)["email"]}))
    asked = [
        unlabelled(events[-1]) | {"id": f"asked-{number}", "email": everything(thief)["email"], "cvv": "7373"}
        for number, thief in enumerate(people()[:2])
    ]
    other = {"amount": 1, "email": "other@example.com"}
    later = [other | {"id": f"later{n}", "time": START + 60 * (400 + 4 * n)} for n in range(200)]

    def stream(daemon, records):
        with (tmp_path / "events.jsonl").open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        predictions = tmp_path / "out.jsonl"
        daemon.until(lambda: predictions.exists() and f'"{records[-1]["id"]}"' in predictions.read_text())

    with RunningDaemon(config) as daemon:
        stream(daemon, events)
        said = [daemon.request(path, asked)[1] for path in ("/score", "/events")]
        assert all("***@example.com" in answer for answer in said)
        said += [daemon.request("/score", unlabelled(events[0]) | {"amount": THIEF["card"] + "x"})[1]]
        stream(daemon, later)
        daemon.stop()
        assert leaks(json.dumps([*said, daemon.log()])) == []
    written = read_lines(tmp_path / "events.jsonl")
    assert [record["cvv"] for record in written if "cvv" in record] == ["***", "***"]

    assert "no event with that id" in command("explain", config, "asked-0", status=1)
    command("forget", config, f"email={asked[0]['email']}", "--yes")
    stored = (tmp_path / "state" / "answers.sqlite").read_bytes()
    assert (b"asked-0" in stored, b"asked-1" in stored) == (False, True)


def test_forget_tells_apart_cards_of_one_issuer_that_came_as_numbers(tmp_path, command):
    cards = [4000000000000002, 4000000000000010, 4000009999999991]
    with Driver(as_toml({"costs": COSTS}), tmp_path / "state") as driver:
        driver.send([{"id": n, "amount": 5, "card": card} for n, card in enumerate(cards * 2)])
        driver.save()
    config = write_config(tmp_path, costs=COSTS)
    for card in cards[1:]:
        assert "Erased 2 events" in command("forget", config, f"card={card}", "--yes")
