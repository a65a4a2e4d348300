"""The pages in Chromium, on a laptop's screen and a phone's."""

import msgspec
import pytest
from playwright.sync_api import expect

from tests.support.desk import payment, prediction
from tests.support.documents import CLASSES, TAGGED, tickets, toml_of
from tests.support.streams import run, unlabelled

LAPTOP, PHONE = {"width": 1_366, "height": 768}, {"width": 360, "height": 700}
MARKUP = '"><img src=x><script>alert(1)</script>{{ 7 * 7 }}'


@pytest.fixture
def visit(browser, stack):
    """Opens a desk as a new reviewer. No page may ask another host, or have its script fail."""
    requests, errors, desks = [], [], set()

    def visit(desk, path="/", viewport=LAPTOP):
        page = stack.enter_context(browser.new_context(viewport=viewport)).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Policy" in message.text and errors.append(message.text))
        page.clock.install()
        desks.add(desk.url)
        page.goto(desk.url + path)
        return page

    yield visit
    assert [url for url in requests if not url.startswith(tuple(desks))] == errors == []


def press(page, key):
    """Press a key that leads to another page, and give that one's heading."""
    with page.expect_navigation():
        page.keyboard.press(key)
    return page.inner_text("h1")


def write_note(page, text):
    page.keyboard.press("n")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def test_a_queue_is_worked_through_by_keyboard_alone(visit, desk):
    desk.flag(payment("a", 900, card="c"), payment("b", 500), payment("c", 300), payment("d", 50, card="c"))
    page = visit(desk)
    assert page.inner_text("#count") == "4"
    page.keyboard.type("jjjk")
    assert (press(page, "Enter"), press(page, "q"), press(page, "r")) == ("b", "Queue", "a")

    write_note(page, "10 tries, all at night")
    page.keyboard.press("a")
    expect(page.locator("#covered")).to_have_text("Covers 2 cases")
    assert (press(page, "1"), desk.queue()) == ("b", ["b", "c"])
    expect(page.locator("#toast")).to_contain_text("a and 1 more: Positive")
    assert (press(page, "u"), desk.queue()) == ("a", ["a", "b", "c", "d"])
    assert page.input_value("[name=note]") == "10 tries, all at night"

    assert [press(page, key) for key in "1s00"] == ["b", "c", "d", "Queue"]
    assert "you have skipped them" in page.inner_text("main")
    assert [desk.get(f"/cases/{name}")["verdict"]["label"] for name in "acd"] == [1, 0, 0]
    page.keyboard.press("/")
    page.keyboard.type("b")
    assert press(page, "Enter") == "b"
    page.evaluate(
        "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: '1', repeat: true, bubbles: true}))"
    )
    assert press(page, "0") == "Queue"
    assert [said["label"] for said in desk.get("/cases/b")["verdicts"]] == [0]

    assert "The queue is empty" in page.inner_text("main")
    desk.flag(payment("new"))
    with page.expect_navigation():
        page.clock.fast_forward(6_000)
    assert page.inner_text("#count") == "1"


def test_a_group_grows_one_key_at_a_time_from_the_closest(visit, desk):
    strangers = (payment(f"s{n}", device="kiosk") for n in range(3))
    desk.flag(payment("a", 900, card="c", device="kiosk"), payment("b", card="c"), *strangers)
    page = visit(desk, "/next")
    for offer, covered in (("1 with the same card", 2), ("3 with the same device", 5), ("none", 1)):
        expect(page.locator("#cover")).to_contain_text(f"Cover {offer}")
        page.keyboard.press("a")
        assert page.locator("[name=also]:checked").count() + 1 == covered
    page.keyboard.press("a")
    assert (press(page, "1"), desk.queue()) == ("s0", ["s0", "s1", "s2"])
    assert page.inner_text("#open-count") == "3"


def test_two_reviewers_get_different_cases_and_neither_overrules_the_other_unawares(visit, desk):
    desk.flag(payment("a", 900), payment("b", 500))
    ann, bob = visit(desk), visit(desk)
    assert (press(ann, "r"), press(bob, "r")) == ("a", "b")
    ann.fill("#reviewer", "Änn Lee")
    with ann.expect_response("**/pulse?*was=*"):
        ann.keyboard.press("Enter")
    bob.goto(f"{desk.url}/case?id=a")
    assert bob.inner_text("#holder") == "Änn Lee has this case open."
    press(ann, "1")
    bob.keyboard.press("0")
    expect(bob.locator("#failure")).to_contain_text("Änn Lee has decided a meanwhile")
    assert len(desk.written()) == 1


def test_a_verdict_that_is_not_stored_says_so_and_keeps_what_was_typed(visit, desk):
    desk.flag(payment("a"))
    page, events = visit(desk, "/case?id=a"), desk.folder / "events.jsonl"
    events.rename(aside := events.with_name("aside"))
    events.mkdir()
    write_note(page, "called the bank")
    page.keyboard.press("1")
    expect(page.locator("#failure")).to_contain_text("Not stored: cannot write to")
    page.reload()
    events.rmdir()
    aside.rename(events)
    press(page, "1")
    assert desk.get("/cases/a")["verdict"]["note"] == "called the bank"

    desk.close()
    page.clock.fast_forward(6_000)
    expect(page.locator("#trouble")).to_contain_text("The desk does not answer")


def test_an_events_text_stays_text_with_its_telling_words_marked(visit, desk_with):
    desk = desk_with(event={"text": ["body"]})
    event = payment(
        f"{MARKUP}\n..", body=f"FREE entry, freely <b>given\n{'w' * 300}", card="c", **{MARKUP: MARKUP}
    )
    reasons = [{"field": "body", "effect": 2, "word": "free entry"}, {"field": MARKUP, "effect": 1}]
    desk.flag(event, payment("x" * 200, 7, card="c"), reasons=reasons)
    page = visit(desk, viewport=PHONE)

    def check(page):
        assert MARKUP in page.inner_text("main")
        assert page.locator("main img, main script, main b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    check(page)
    press(page, "r")
    check(page)
    assert page.locator("mark").all_inner_texts() == ["FREE entry"]
    expect(page.locator("button.yes")).to_be_in_viewport()
    write_note(page, MARKUP)
    assert press(page, "1") == "x" * 200
    assert desk.written()[0]["id"] == event["id"]
    press(page, "v")
    check(page)


def test_a_reviewer_signs_in_with_the_token_and_out_again(visit, desk_with):
    desk = desk_with(http={"ingest": True, "token": "s3cret"})
    desk.follow([payment("a")], [prediction(payment("a"))])
    page = visit(desk, "/case?id=a")
    page.fill("[name=name]", "ann")
    page.fill("[name=token]", "guess")
    assert press(page, "Enter") == "Sign in to the desk"
    assert "not this stream's token" in page.inner_text("main")
    page.fill("[name=token]", "s3cret")
    assert (press(page, "Enter"), press(page, "1")) == ("a", "Queue")
    assert desk.written()[0]["@desk"]["reviewer"] == "ann"
    page.click("text=Sign out")
    expect(page.locator("h1")).to_have_text("Sign in to the desk")


def scored_tickets(desk, kind):
    """Follow a real engine's predictions for tickets, of which only the first 300 are labelled."""
    events = tickets(400, kind=kind)
    events[300:] = map(unlabelled, events[300:])
    desk.follow(events, msgspec.to_builtins(run(events, toml_of(kind)).predictions))


def test_a_class_is_picked_with_one_key_or_typed(visit, desk_with):
    desk = desk_with(**CLASSES, costs={}, history={})
    scored_tickets(desk, "classes")
    assert {case["action"] for case in desk.get("/cases")["cases"]} == {"person"}
    page = visit(desk)
    first = desk.get(f"/cases/{press(page, 'r')}")
    assert "person" in page.inner_text("#costs .taken")
    press(page, "2")
    page.keyboard.type("cbiling\n")
    expect(page.locator("#failure")).to_contain_text("did you mean 'billing'?")
    page.fill("#other-class", "Billing")
    press(page, "Enter")
    assert [record["label"] for record in desk.written()] == [list(first["probabilities"])[1], "billing"]


def test_tags_start_as_predicted_and_are_saved_together(visit, desk_with):
    desk = desk_with(**TAGGED, history={})
    scored_tickets(desk, "tags")
    page = visit(desk, viewport=PHONE)
    case = desk.get(f"/cases/{press(page, 'r')}")
    assert case["stake"] == 14
    assert page.locator("mark").count() > 0
    expect(page.locator("#save-tags")).to_be_in_viewport(ratio=1)
    page.keyboard.type("12")
    press(page, "Enter")
    others = [name for name, tag in case["tags"].items() if not tag["flag"]]
    assert desk.written()[0]["label"] == others
    page.goto(f"{desk.url}/case?id={case['id']}")
    assert [box.input_value() for box in page.locator("[name=tag]:checked").all()] == others
    assert (desk.verdict(case["id"], ["urgnet"]), desk.verdict(case["id"], "urgent")) == (422, 422)
    assert desk.verdict(case["id"], []) == 200
    assert desk.get(f"/cases/{case['id']}")["state"] == "decided"
