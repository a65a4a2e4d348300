"""A config is valid as a whole, or draws one message that names the key."""

import re
from pathlib import Path

import msgspec
import pytest

from streamcost import Stream
from streamcost.config import Config, load_config, parse_config
from streamcost.config.duration import Duration
from streamcost.errors import ConfigError
from tests.support.streams import run

ROOT = Path(__file__).parents[2]
KAFKA = '[kafka]\nevents = "a"\npredictions = "b"\ndead_letters = "c"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[event]\nlable = 'x'", "unknown key 'event.lable'; did you mean 'label'?"),
        ("[[labels.sources]]\ntopik = 'x'", "unknown key 'labels.sources.topik'; did you mean 'topic'?"),
        ("seed = 'one'", "seed: expected"),
        ("[decision]\npolicy = 'best'", "decision.policy: 'best' is not one of"),
        ("[decision]\nmax_flag_rate = 2", "decision.max_flag_rate"),
        ("[decision]\nmax_flags = 2", "decision.per"),
        ("[decision]\npolicy = 'bmpm'\n[model]\nvoters = ['trees']", "model.voters"),
        ("[labels]\nwait = 30", "labels.wait"),
        ("[history]\nkeys = [['a', 'b', 'c']]", "needs two fields"),
        ("[history]\nkeys = ['card', 'Card']", "history.keys holds 'card' twice"),
        ("[history]\nkeys = ['label']", "history.keys holds 'label', which is known only with the label"),
        ("[history]\nvalues = ['amount']", "name one"),
        ("[history]\nspans = ['1d', 500]", "mixes durations and counts"),
        ("[history]\nspans = [0]", "has to be above 0"),
        ("[labels]\ndelay = '40d'", "labels.delay"),
        ("[[labels.sources]]\ntopic = 'x'", "labels.silence must be stated"),
        ("[costs]\nfalse_negative = 'amount *'", "costs.false_negative"),
        ("[costs]\nfalse_negative = '__import__(os)'", "there is no function"),
        ("[costs]\nfalse_negative = 'rates[c]'\ntables.rate = {}", "did you mean 'rate'?"),
        ("[costs]\nimportance = 'c'\nfalse_positive = 1", "costs.importance"),
        ("[event]\nfeatures = ['label']", "known only with the label"),
        ("[baselines]\nnever = 'x'", "baselines.never"),
        ("[http]\nlisten = '9464'", "http.listen"),
        ("name = '${STREAMCOST_UNSET}'", "name: the environment variable STREAMCOST_UNSET"),
        (KAFKA + "lessons = 'a'", "two roles"),
        (KAFKA + "start = 'soon'", "kafka.start"),
        ("[event", "not valid TOML"),
    ],
)
def test_a_bad_config_names_its_key(text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse_config(text)


def test_paths_start_at_the_config_and_secrets_stay_out_of_its_repr(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    (path := tmp_path / "a.toml").write_text(KAFKA + 'options.sasl_plain_password = "${PASSWORD}"')
    config = load_config(path)
    assert config.state.dir == tmp_path / "state"
    assert config.kafka.options == {"sasl_plain_password": "hunter2"}
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize(
    ("formula", "cost"),
    [
        ("a + b * 2", 10),
        ("(a + b) * 2", 14),
        ("a - b - -1", 2),
        ("a / 2 / 2", 1),
        ("max(a, b, 9) + min(a, b)", 12),
        ("card.fee * rate[currency]", 1),
        ("`Net (EUR)` * 1e1", 70),
    ],
)
def test_cost_arithmetic(formula, cost):
    event = {"a": 4, "b": "3", "card": {"fee": 2}, "currency": "USD", "Net (EUR)": 7, "label": 1}
    config = f'[costs]\nfalse_negative = "{formula}"\nfalse_positive = 1\ntables.rate = {{ USD = 0.5 }}'
    assert run([event], config).status.ours.never == cost


@pytest.mark.parametrize(
    ("example", "event"),
    [
        ("fraud", {"payment_id": "p1", "amount": 9, "currency": "USD", "rules": {"declined": False}}),
        ("documents", {"id": "p1", "subject": "Help", "body": "It is on fire", "priority": "Urgent"}),
    ],
)
def test_the_examples_score_their_kind_of_event(example, event):
    [prediction] = run([event], (ROOT / "config" / f"{example}.toml").read_text()).predictions
    assert prediction.id == "p1"


@pytest.mark.parametrize(
    ("example", "label", "action"),
    [("classes", {"queue": "login"}, "person"), ("tags", {"breaks": []}, "pass")],
)
def test_the_examples_for_classes_and_tags_score_and_book_their_kind_of_event(example, label, action):
    with Stream(ROOT / "config" / f"{example}.toml") as stream:
        [prediction] = stream.process([{"time": "2026-01-05", "body": "Let me in", "plan": "basic"} | label])
    assert (prediction["action"], stream.summary()["labels"]) == (action, 1)


def test_every_key_is_documented():
    def keys(kind):
        for option in getattr(kind, "types", [getattr(kind, "item_type", kind)]):
            for field in getattr(option, "fields", ()):
                yield from list(keys(field.type)) or [field.name]

    manual = (ROOT / "docs" / "reference" / "config.md").read_text()
    assert [
        key
        for key in keys(msgspec.inspect.type_info(Config))
        if not re.search(rf"[`\[](\w+\.)?{key}\b", manual)
    ] == []


@pytest.mark.parametrize("text", ["0s", "0.25s", "0.00001s", "100s", "1234567s", "1826231d"])
def test_a_duration_is_printed_as_it_is_read(text):
    assert str(Duration.parse(text)) == text
