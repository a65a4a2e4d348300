import json
import re

import msgspec
import numpy as np
import pytest

from streamcost.events.records import Prediction
from streamcost.replay.compare import paired_interval
from tests.support.daemon import write_config
from tests.support.documents import settings_of, spent_on, tickets
from tests.support.payments import COSTS, read_lines, write_lines
from tests.support.reports import DAY, MINUTE, START, payments_of, records, reported, within
from tests.support.streams import payments

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(tmp_path, command):
    def run(records, a, b, *options):
        configs = [
            write_config(tmp_path / side, **{"costs": COSTS, "decision": {"reasons": 0}} | own)
            for side, own in (("a", a), ("b", b))
        ]
        file, out = write_lines(tmp_path / "events.jsonl", records), tmp_path / "summary.json"
        printed = command("compare", *configs, file, "--summary", out, *options)
        return json.loads(out.read_text()) | {"printed": printed}

    return run


def test_the_interval_allows_for_runs():
    generator = np.random.default_rng(0)
    runs = [generator.normal(size=100).repeat(200) * (generator.random(20_000) < 0.05) for _ in range(400)]
    assert (
        np.mean([not gain.low <= 0 <= gain.high for gain in map(paired_interval, runs)]) < 0.075
    )  # 5% ± 2.2%
    assert np.mean([abs(gains.sum()) > 2 * np.sqrt(gains @ gains) for gains in runs]) > 0.3


def test_it_finds_a_real_gain_and_none_in_a_seed(compare, tmp_path):
    events, page = payments(4_500), tmp_path / "page.html"
    options = "--from", START + 1_000 * MINUTE, "--by", "country", "--report", page
    found = compare(events, {"event": {"ignore": ["risk"]}}, {"output": {"currency": "EUR"}}, *options)
    assert (found["winner"], found["events"]) == ("b", 3_500)
    assert found["difference"]["value"] == pytest.approx(found["a"]["spent"] - found["b"]["spent"])
    by_country = [group["difference"]["value"] for group in found["by"]["groups"].values()]
    assert sum(by_country) == pytest.approx(found["difference"]["value"])
    assert re.search(r"B saved [\d,]+ EUR more than A", found["printed"])
    assert "EUR more</em>" in page.read_text()

    seeds = compare(events, {"seed": 1}, {"seed": 2})
    assert seeds["winner"] is None
    assert seeds["difference"]["low"] < seeds["difference"]["high"]


def test_a_shorter_wait_is_costed_on_the_same_events_and_their_late_reports(compare):
    events = payments_of(days=6, every=10 * MINUTE, rate=0.1)
    waits = ({"labels": {"silence": "negative", "wait": wait}} for wait in ("6h", "2d"))
    found = compare(records(reported(events, within(DAY))), *waits)
    costed = events[: found["events"]]
    assert len(costed) == pytest.approx(4 * 144, abs=10)
    assert found["positives"] == sum(event["label"] for event in costed)
    assert any("under only one config" in note for note in found["notes"])


def test_stating_lower_costs_wins_nothing(compare):
    found = compare(payments(1_500), {}, {"costs": COSTS | {"false_positive": 0.1}})
    assert found["winner"] == "a"
    assert any("different costs" in warning for warning in found["warnings"])


def test_a_replay_from_a_time_and_by_a_field(tmp_path, command):
    events, out, page = payments(1_200), tmp_path / "summary.json", tmp_path / "page.html"
    arguments = "replay", write_config(tmp_path, costs=COSTS), write_lines(tmp_path / "events.jsonl", events)
    outputs = "--summary", out, "--predictions", tmp_path / "predictions.jsonl", "--report", page
    command(*arguments, "--from", "2026-01-01T10:00", "--by", "Country", *outputs)
    summary, pairs = json.loads(out.read_text()), [*zip(events, read_lines(outputs[3]), strict=True)][600:]
    spent = [(e["country"], 5 if p["flag"] else e["amount"] * e["label"]) for e, p in pairs]
    assert (summary["events"], summary["flagged"]) == (600, sum(p["flag"] for _, p in pairs))
    assert summary["spent"] == pytest.approx(sum(cost for _, cost in spent))
    assert summary["by"]["groups"]["XX"]["spent"] == pytest.approx(sum(c for at, c in spent if at == "XX"))
    dearest = max((e for e, p in pairs if e["label"] and not p["flag"]), key=lambda event: event["amount"])
    assert re.search(r'id="misses".*?scope="row">(\w+)', page.read_text(), re.S)[1] == dearest["id"]
    assert "warm-up, until 2026-01-01 10:00 UTC" in page.read_text()

    assert "did you mean 'country'" in command(*arguments, "--by", "contry", status=2)
    assert "they end at 2026-01-01" in command(*arguments, "--from", "2027-01-01", status=2)


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_documents_are_replayed_and_compared_for_a_period_and_by_several_fields(tmp_path, command, kind):
    events = [event | {"desk": f"d{n % 2}"} for n, event in enumerate(tickets(240, kind=kind))]
    file, out = write_lines(tmp_path / "events.jsonl", events), tmp_path / "summary.json"
    a = write_config(tmp_path / "a", **settings_of(kind, model={"learn": False}))
    b = write_config(tmp_path / "b", **settings_of(kind))
    options = (
        "--from",
        events[100]["time"],
        "--until",
        events[200]["time"],
        "--by",
        "desk",
        "--by",
        "customer",
    )
    options += "--summary", out, "--report", tmp_path / "page.html"

    printed = command("replay", b, file, *options, "--predictions", lines := tmp_path / "predictions.jsonl")
    predictions = [msgspec.convert(line, Prediction) for line in read_lines(lines)]
    replayed, spent = json.loads(out.read_text()), spent_on(events[100:200], predictions[100:200])
    assert (replayed["events"], replayed["spent"]) == (100, pytest.approx(spent))
    assert replayed["by"]["groups"]["d0"]["spent"] == spent_on(events[100:200:2], predictions[100:200:2])
    assert sum(own["spent"] for own in replayed["splits"][1]["groups"].values()) == pytest.approx(spent)
    assert "customer" in printed

    printed = command("compare", a, b, file, *options)
    found = json.loads(out.read_text())
    assert (found["winner"], found["events"], found["b"]["spent"]) == ("b", 100, pytest.approx(spent))
    assert found["b"]["saved"] == pytest.approx(replayed["saved"])
    for split in found["splits"]:
        assert sum(own["b_spent"] for own in split["groups"].values()) == pytest.approx(spent)
        assert split["field"] in printed
    assert "no label suits both" in command("compare", a, write_config(tmp_path, costs=COSTS), file, status=2)
