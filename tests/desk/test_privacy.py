"""Personal data is masked before it is stored, and `forget` leaves no trace of it."""

import json
import stat
import threading
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcost.config.load import config_of
from streamcost.config.privacy import Privacy
from streamcost.desk.erasing import desk_erasure
from streamcost.desk.messages import forget_record
from streamcost.opening import open_engine
from tests.support.desk import SHOP, payment, prediction

PERSONAL = {
    "pan": 4111111111111111,
    "cvv": "7391",
    "email": "ann.lee@example.com",
    "name": "Annabelle Lee",
    "extra": {"name": "cvc", "value": "8264"},
    "items": [{"key": "cvv", "value": "9173"}],
    "body": "<html><p>pay DE89 3704 0044 0532 0130 00 or call bob.ray&#64;example.com</p></html>",
    "copies": ["nobody", "cy.fox@example.com"],
    "contact": "shop@example.com",
}
SECRETS = (
    "4111111111111111",
    '"7391"',
    "ann.lee",
    "Annabelle",
    '"8264"',
    '"9173"',
    "0532",
    "bob.ray",
    "cy.fox",
)


def test_personal_data_is_neither_shown_nor_stored(desk_with):
    desk = desk_with(event={"private": ["name"], "public": ["contact"], "text": ["body"]})
    desk.flag(payment("a", card="c", **PERSONAL), payment("b", card="c", **PERSONAL))
    shown = json.dumps(desk.get("/cases/a")["event"]) + desk.get("/case?id=a") + desk.get("/")
    stored = desk.stored_bytes()
    assert [secret for secret in SECRETS if secret in shown or secret.encode() in stored] == []
    assert all(text in shown and text.encode() in stored for text in ("****1111", "shop@example.com"))
    assert desk.queue("field=email&value=ann.lee@example.com") == ["a", "b"]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (desk.folder / "state/desk").iterdir()}
    assert modes == {0o600}


def test_costs_do_not_give_a_private_amount_away(desk_with):
    desk = desk_with(event={"private": ["amount"]})
    desk.flag(payment("a", 4_321))
    assert (desk.get("/cases/a")["stake"], desk.get("/cases/a")["costs"]) == (None, {})
    assert "4,321" not in desk.get("/case?id=a")


@contextmanager
def running(desk):
    thread = threading.Thread(target=desk.desk.follower.run)
    thread.start()
    try:
        yield
    finally:
        desk.desk.follower.stop()
        thread.join()


def with_a_customer(desk):
    with open_engine(desk.config, desk.config.state.dir) as stored:
        stored.save({})
    others = [payment(n, device=f"d{n % 7}") for n in range(2_000)]
    theirs = [payment(f"zed-order-{n}", card="zed-card", street="zed-street") for n in range(30)]
    desk.flag(*others[:1_000], *theirs, *others[1_000:], reasons=[{"field": "amount", "effect": 1}])
    assert desk.verdict("zed-order-1", 1, note="zed-note") == desk.verdict(5, 0) == 200
    assert b"zed-" in desk.stored_bytes()


@pytest.mark.parametrize("is_running", [True, False])
def test_forget_leaves_no_trace_in_the_desks_files(desk, command, is_running):
    with_a_customer(desk)
    assert "The desk holds 30 events" in command("forget", desk.path, "card=zed-card", "--dry-run")
    assert desk.get("/cases")["total"] == 2_028
    desk.write([unread := payment("zed-unread", card="zed-card")])
    if is_running:
        with running(desk):
            assert "The desk has erased it too" in command("forget", desk.path, "card=zed-card")
    else:
        desk.close()
        assert "The desk has erased it too" in command("forget", desk.path, "card=zed-card")
        assert b"zed-" not in desk.stored_bytes()
        desk.start()
    desk.follow()
    desk.follow([{"id": "zed-order-2", "label": 1}], [prediction(unread)])
    assert b"zed-" not in desk.stored_bytes()
    assert (desk.get("/cases")["total"], desk.get("/cases/5")["verdict"]["label"]) == (1_999, 0)

    desk.flag(payment("later", card="zed-card"))
    assert desk.get("/cases/later")["linked"] == []


def test_forget_reaches_a_desk_on_another_machine_through_the_stream(desk, command):
    with_a_customer(desk)
    elsewhere = desk.path.with_name("elsewhere.toml")
    elsewhere.write_text(desk.path.read_text().replace('"desk" = {', '"desk" = {"dir" = "absent", '))
    assert "as soon as it reads the request" in command("forget", elsewhere, "card=zed-card", "id=7")
    assert b"zed-card" not in (desk.folder / "events.jsonl").read_bytes().splitlines()[-1]
    desk.follow()
    assert b"zed-" not in desk.stored_bytes()
    assert [desk.ask(f"/cases/{n}")[0] for n in (7, 8)] == [404, 200]


def test_an_erasure_covers_the_earlier_records_that_are_read_after_it(desk_with):
    """As on Kafka, where it is in one partition, and they are in others."""
    desk = desk_with(history=SHOP["history"] | {"same": [["card", "device"]]})
    request = json.loads(forget_record(desk_erasure([("card", "zed")], desk.config)).json)
    request["@forget"]["ends"] = {"events.jsonl": 3}
    (desk.folder / "events.jsonl").write_text(json.dumps(request, separators=(",", ":")) + "\n")
    events = [payment("early", card="zed"), payment("other role", device="zed"), payment("late", card="zed")]
    desk.follow([], [prediction(events[0])])
    desk.flag(*events)
    assert desk.queue() == ["late"]
    assert b"early" not in desk.stored_bytes()


PIECES = [
    "4111111111111111",
    "4111 1111",
    " 1111",
    "DE89370400440532013000",
    "ann",
    "@",
    "example.com",
    "%40",
]
PIECES += [
    "cvv",
    " ",
    ":",
    "123",
    ".0",
    "{",
    '"',
    "}",
    "name=",
    "eyJhbGciOiJIUzI1NiJ9",
    "=?utf-8?q?a?=",
    "\0",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=3))
def test_the_quick_test_of_a_column_never_passes_what_would_be_masked(texts):
    privacy = Privacy(config_of({"event": {"private": ["name"]}}))
    for field in ("note", "card", "iban", "order_id", "cvv", "name"):
        if privacy.changes_none(field, texts):
            assert [privacy.shown(field, text) for text in texts] == texts
