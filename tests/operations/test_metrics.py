import re
from types import SimpleNamespace

import pytest

from streamcost.serve.vitals import Vitals
from tests.support.operations import ROOT, config_with, output_of, served
from tests.support.streams import Driver, payments, unlabelled

ODD_NAME = 'a "rule"\n<script>\\'
EVERYTHING = config_with("""
[baselines]
"a \\"rule\\"\\n<script>\\\\" = "declined"
[decision]
max_flag_rate = 0.1
""")


def stream(count, start=0):
    return [event | {"declined": event["amount"] > 100} for event in payments(count, start=start)]


@pytest.fixture(scope="module")
def scraped():
    vitals = Vitals()
    vitals.lag, vitals.checkpoint_time = {("payments", 3): 17}, 1e9
    vitals.latency.observe([0.002, 0.002, 1e6])
    vitals.trainer = SimpleNamespace(
        pid=0, is_up=True, restarts=0, seconds_waited=0.0
    )  # See test_trainer.py.
    with Driver(EVERYTHING) as driver, served(driver, vitals) as client:
        driver.send([*stream(500), b"[]", b"{", b"{"])
        yield driver, client


def test_promtool_finds_nothing(scraped):
    assert output_of("promtool", "check", "metrics", input=scraped[1].get("/metrics").text) == ""


def test_counts_agree_with_the_outputs(scraped):
    driver, client = scraped
    assert client.metric("events_total") == client.metric("labels_total") == 500
    assert client.metric("flags_total") == sum(prediction.flag for prediction in driver.predictions) > 0
    dead = [client.metric("dead_letters_total", reason=r) for r in ("not_an_object", "bad_json", "empty")]
    assert dead == [1, 2, 0]
    chances = [prediction.probability for prediction in driver.predictions if prediction.ready]
    assert client.metric("probability_bucket", le="0.1") == sum(chance <= 0.1 for chance in chances)
    assert client.metric("probability_sum") == pytest.approx(sum(chances))
    refused = [p.expected_saving for p in driver.predictions if p.decided_by == "budget"]
    assert client.metric("budget_forgone_total") == pytest.approx(sum(refused))
    assert refused


def test_the_loops_vitals_are_reported(scraped):
    _, client = scraped
    assert client.metric("lag_records", topic="payments", partition="3") == 17
    assert [client.metric("latency_seconds_bucket", le=le) for le in ("0.001", "600.0", "+Inf")] == [0, 2, 3]


def test_money_agrees_with_a_count_by_hand_and_a_policys_name_stays_text(scraped):
    driver, client = scraped
    events = stream(500)
    decisions = {
        "streamcost": [p.flag for p in driver.predictions],
        ODD_NAME: [e["declined"] for e in events],
    }
    for policy, flags in decisions.items():
        pairs = list(zip(events, flags, strict=True))
        spent = sum(5 if flag else event["amount"] * event["label"] for event, flag in pairs)
        assert client.metric("ledger_spent", policy=policy) == pytest.approx(spent)
        assert client.metric("ledger_reference", policy=policy, flag="always") == 5 * 500
        missed = sum(event["label"] and not flag for event, flag in pairs)
        assert client.metric("ledger_events", policy=policy, outcome="false_negative") == missed


def counters(client):
    families = [f for f in client.families() if f.type != "gauge" and f.name.startswith("streamcost_")]
    return {(sample.name, *sample.labels.values()): sample.value for f in families for sample in f.samples}


def test_a_reversed_label_lowers_the_ledger_and_no_counter():
    with Driver(config_with()) as driver, served(driver) as client:
        driver.send([{"id": "a", "amount": 80, "label": 1}])
        before = counters(client)
        assert client.metric("ledger_spent", policy="streamcost") == 80
        driver.send([{"id": "a", "label": 0}])
        assert client.metric("ledger_spent", policy="streamcost") == 0
        assert all(value >= before[key] for key, value in counters(client).items())
        assert client.metric("reversed_labels_total") == 1


def test_counters_start_at_zero_with_the_process_and_the_ledger_goes_on(tmp_path):
    with Driver(EVERYTHING, tmp_path) as driver:
        driver.send([*stream(300), b"{"])
        driver.restart()
        with served(driver) as client:
            assert set(counters(client).values()) == {0}
            assert client.metric("ledger_reference", policy="streamcost", flag="always") == 5 * 300
            driver.send(stream(10, start=300))
            assert client.metric("events_total") == 10


def test_no_event_can_add_a_series():
    with Driver(config_with()) as driver, served(driver) as client:
        driver.send(payments(300))
        before = [(s.name, s.labels) for family in client.families() for s in family.samples]
        driver.send([unlabelled(e) | {f"f{e['id']}": e["id"]} for e in payments(200, start=300)] + [b"?"])
        assert [(s.name, s.labels) for family in client.families() for s in family.samples] == before


def test_a_voter_that_is_off_has_no_metrics():
    with Driver(config_with('[model]\nvoters = ["costing"]\n')) as driver, served(driver) as client:
        assert client.metric("bmpm_alpha") is None
        assert client.metric("costing_members") is not None


def test_the_docs_list_exactly_the_metrics_that_exist(scraped):
    served_names = set(re.findall(r"^# TYPE streamcost_(\w+)", scraped[1].get("/metrics").text, re.M))
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference/metrics.md").read_text(), re.M)
    assert {name for cell in first_cells for name in re.findall(r"`(\w+)", cell)} == served_names
