"""The desk and the daemon as processes, on files and on Apache Kafka, with kills and an outage."""

import itertools
import json
import threading
from contextlib import suppress
from http.client import HTTPException

import pytest
from playwright.sync_api import expect

from tests.support.brokers import apache_kafka
from tests.support.daemon import RunningDaemon, write_config
from tests.support.desk import SHOP, START, RunningDesk, append, ask, payment, stored_bytes

REVIEW_ALL = SHOP | {"rules": [{"name": "all", "when": "amount > 0", "action": "flag"}]}
ON_KAFKA = {name: section for name, section in REVIEW_ALL.items() if name != "files"} | {
    "http": {"listen": "127.0.0.1:0"}
}


def payments(count, **fields):
    return [payment(f"p{n}", 20 + n, time=START + n, **fields) for n in range(count)]


def test_no_accepted_verdict_is_lost_or_doubled_across_kills(tmp_path, stack):
    config, events = write_config(tmp_path, **REVIEW_ALL), tmp_path / "events.jsonl"
    append(events, payments(300))
    daemon, accepted, numbers = stack.enter_context(RunningDaemon(config)), [], itertools.count()

    def review(url):
        with suppress(OSError, HTTPException):
            while (n := next(numbers)) < 300 and ask(f"{url}/cases/p{n}/verdict", {"label": n % 2})[0] == 200:
                accepted.append(f"p{n}")

    for turn in range(2):
        with RunningDesk(config) as desk:
            desk.until(lambda: desk.ask("/cases/p299")[1].get("state") == "open")
            (reviewer := threading.Thread(target=review, args=(f"http://{desk.address}",))).start()
            desk.until(lambda: len(accepted) > 25 * (turn + 1), every=0.002)  # noqa: B023
            daemon.kill()
        reviewer.join()

    daemon, desk = stack.enter_context(RunningDaemon(config)), stack.enter_context(RunningDesk(config))
    written = events.read_text().count('"@desk"')
    assert len(accepted) <= written <= len(accepted) + 2  # One may be cut off between its write and its 200.
    desk.has_open(300 - written)
    assert all(len(desk.ask(f"/cases/{each}")[1]["verdicts"]) == 1 for each in accepted)
    daemon.until(lambda: daemon.metric("ledger_events", policy="streamcost") == written)
    assert daemon.metric("duplicate_labels_total") == 0
    desk.stop()


@pytest.mark.parametrize(("client", "workers"), [("kafka-python", 2), ("confluent", 1)])
def test_on_kafka_verdicts_reach_the_ledger_and_forget_a_desk_that_was_down(
    broker, tmp_path, stack, command, client, workers
):
    kafka = broker.kafka_section(3, client=client) | ({"lessons": broker.topic()} if workers > 1 else {})
    reports = {"topic": broker.topic("chargebacks", 3), "id": "payment", "value": 1}
    settings = ON_KAFKA | {"kafka": kafka, "labels": {"sources": [reports], "wait": "1d", "silence": "drop"}}
    configs = [write_config(tmp_path / name, **settings) for name in ("desk", "a", "b")[: workers + 1]]
    daemons = [stack.enter_context(RunningDaemon(config)) for config in configs[1:]]
    # Without their ids as keys, the events are in another partition than most of their verdicts.
    events = [*payments(30), payment("zed-1", card="zed-card")]
    broker.write(kafka["events"], [json.dumps(event).encode() for event in events])

    def booked(outcome):
        return sum(each.metric("ledger_events", policy="streamcost", outcome=outcome) for each in daemons)

    with RunningDesk(configs[0]) as desk:
        desk.has_open(31)
        broker.write(reports["topic"], [{"id": "r", "payment": "p0"}])
        assert desk.ask("/verdicts", {"ids": [f"p{n}" for n in range(1, 7)], "label": 0})[0] == 200
        desk.has_open(24)
        desk.until(lambda: (booked("true_positive"), booked("false_positive")) == (1, 6))
        assert desk.ask("/verdicts", {"ids": ["p1", "p2"]}, "DELETE")[0] == 200
        desk.until(lambda: booked("false_positive") == 4)
    broker.write(kafka["events"], [payment(f"zed-{n}", card="zed-card") for n in range(2, 9)])
    folder = tmp_path / "desk/state/desk"
    assert b"zed-" in stored_bytes(folder)
    assert "as soon as it reads" in command("forget", configs[1], "card=zed-card")
    broker.write(kafka["events"], [payment("later", card="other")])

    with RunningDesk(configs[0]) as desk:
        desk.until(lambda: desk.ask("/cases/later")[0] == 200 and desk.metric("desk_lag_records") == 0)
        desk.has_open(26)
        desk.until(lambda: b"zed-" not in stored_bytes(folder))
    assert "Removed 4 labels" in command("undo", configs[1], "--since", 0, "--source", "desk")
    daemons[0].until(lambda: booked("false_positive") == 0)
    assert broker.read(kafka["dead_letters"]) == []


@pytest.mark.usefixtures("_java")
def test_while_kafka_is_down_the_page_says_so_and_keeps_the_note(browser, tmp_path, stack):
    broker = stack.enter_context(apache_kafka())
    [node], kafka = broker.nodes.values(), broker.kafka_section()
    config = write_config(tmp_path, **ON_KAFKA, kafka=kafka)
    daemon, desk = stack.enter_context(RunningDaemon(config)), stack.enter_context(RunningDesk(config))
    broker.write(kafka["events"], payments(2))
    desk.has_open(2)
    page = stack.enter_context(browser.new_context()).new_page()
    page.goto(f"http://{desk.address}/case?id=p1")
    page.fill("[name=note]", "called the bank")

    node.kill()
    expect(page.locator("#trouble")).to_contain_text("Kafka cannot be reached", timeout=30_000)
    page.click("button.yes")
    expect(page.locator("#failure")).to_contain_text("Not stored: Kafka cannot be reached")
    assert (desk.metric("desk_connected"), desk.metric("desk_open_cases")) == (0, 2)

    node.start()
    expect(page.locator("#trouble")).to_be_hidden(timeout=90_000)
    page.click("button.yes")
    expect(page.locator("h1")).to_have_text("p0", timeout=30_000)
    [verdict] = [record for record in broker.read(kafka["events"]) if "@desk" in record]
    assert verdict["@desk"]["note"] == "called the bank"
    daemon.until(lambda: daemon.metric("labels_total") == 1)
    broker.write(kafka["events"], [payment("after")])
    desk.has_open(2)
