"""Which events become cases, how they are found, and when they close."""

import itertools
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from streamcost.desk.database import reading
from tests.support.desk import START, payment, prediction

ACTIONS = {
    "review": {"if_positive": 5, "if_negative": 5},
    "decline": {"if_positive": 0, "if_negative": "0.1 * amount", "blocks": True},
}
SOURCES = [
    {"topic": "chargebacks", "where": 'kind == "chargeback"', "kind": "report"},
    {"topic": "reviews", "where": 'kind == "review"', "kind": "verdict"},
]


def words_of(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_the_dearest_case_is_first_and_pages_cover_the_queue(desk):
    desk.flag(*(payment(f"p{amount}", amount) for amount in (30, 900, 50, 400, 70)))
    first = desk.get("/cases?limit=3")
    second = desk.get(first["next"])
    assert [case["stake"] for case in first["cases"] + second["cases"]] == [900, 400, 70, 50, 30]
    assert (first["total"], second["next"]) == (5, None)
    assert prediction(payment("p900", 900)).items() <= first["cases"][0].items()
    assert desk.ask("/cases?offset=-1")[0] == desk.ask(f"/cases?limit={'9' * 5000}")[0] == 400


@pytest.mark.parametrize(("chosen", "by_action"), [({}, "review"), ({"actions": ["decline"]}, "decline")])
def test_cases_are_the_reviewed_actions_the_audits_and_the_asks(desk_with, chosen, by_action):
    desk = desk_with(
        actions=ACTIONS, costs={"false_negative": "amount"}, desk={"listen": "localhost:0"} | chosen
    )
    for action in ("pass", "review", "decline"):
        desk.flag(payment(action), action=action)
    desk.flag(payment("audited"), action="pass", audit=True)
    desk.flag(payment("asked"), action="pass", ask=True)
    assert desk.queue() == [by_action, "audited", "asked"]
    assert desk.queue("action=audit") == ["audited"]
    assert desk.get("/cases/review")["costs"] == {
        "pass": {"if_negative": 0, "if_positive": 100},
        "review": {"if_negative": 5, "if_positive": 5},
        "decline": {"if_negative": 10, "if_positive": 0},
    }


def test_it_filters_by_reason_and_field_and_finds_an_id_or_a_key(desk):
    desk.flag(payment("a", country="FR", card=7), reasons=[{"field": "country", "effect": 1}])
    desk.flag(payment("b", country="DE", device=7, basket=[{"sku": "gift"}, {"sku": "tv"}]))
    desk.flag(payment("c", country="FR", card="old"), action="pass")
    queries = ("reason=country", "field=Country&value=DE", "field=basket.sku&value=tv", "q=7", "q=b", "q=FR")
    assert list(map(desk.queue, queries)) == [["a"], ["b"], ["b"], ["a", "b"], ["b"], []]
    assert desk.queue("q=7&field=country&value=FR") == ["a"]
    assert desk.ask("/?q=c")[2]["Location"] == "case?id=c"
    assert 'href="case?id=c"' in desk.get("/?q=old")


def test_linked_events_come_with_their_outcomes_and_in_either_role(desk_with):
    desk = desk_with(history={"keys": ["card", "sender", "receiver"], "same": [["sender", "receiver"]]})
    others = payment("same", card="c1"), payment("mule", receiver="ann"), payment("other", card="ann")
    desk.flag(*others, action="pass")
    desk.flag(payment("case", card="c1", sender="ann"))
    desk.follow([{"id": "same", "label": 1}])
    linked = desk.get("/cases/case")["linked"]
    assert [(e["id"], e["shared"], e["outcome"] and e["outcome"]["label"]) for e in linked] == [
        ("same", ["card"], 1),
        ("mule", ["sender"], None),
    ]


def test_the_closest_key_is_first_and_a_wide_one_shows_how_many_events_its_frauds_are_among(desk_with):
    desk = desk_with(history={"keys": ["bank", "card", "device"]}, event={"blocked": 'vendor == "decline"'})
    desk.flag(*(payment(f"b{n}", bank=1) for n in range(30)), action="pass")
    desk.flag(payment("declined", bank=1, card="c", vendor="decline"), action="pass")
    desk.flag(payment("case", bank=1, card="c", device="d"), payment("open", bank=1))
    desk.follow([{"id": "b0", "label": 1}, {"id": "b1", "label": 0}])
    assert desk.verdict("b2", 1) == 200
    linked = [each["id"] for each in desk.get("/cases/case")["linked"]]
    assert linked[:6] == ["declined", "open", "b2", "b0", "b1", "b29"]
    page = words_of(desk.get("/case?id=case"))
    assert "Same card c 1 event Same bank 1 32 events 2 positive 1 open" in page
    assert "stopped elsewhere" in page
    assert "no other event with the same device" in page


def test_an_empty_queue_says_why_it_is_empty(desk):
    assert "No events yet" in desk.get("/")
    desk.follow([payment("a")])
    assert "No predictions yet" in desk.get("/")
    desk.follow([], [prediction(payment("a"), "pass", ready=False)])
    assert "The model is not ready yet" in desk.get("/")
    desk.flag(payment("b"), action="pass")
    assert "The queue is empty" in desk.get("/")


def test_before_the_model_is_ready_the_stake_orders_the_queue_and_no_chance_is_shown(desk):
    desk.flag(*(payment(f"p{amount}", amount) for amount in (30, 900, 50)), ready=False, expected_saving=0)
    assert desk.queue() == ["p900", "p50", "p30"]
    assert "50%" not in desk.get("/") + desk.get("/case?id=p900")
    assert "pass 900.00 0.00 –" in words_of(desk.get("/case?id=p900"))


def test_a_report_closes_its_case_in_whatever_order_the_records_come(desk_with):
    desk = desk_with(labels={"sources": SOURCES, "silence": "negative"})
    for number, order in enumerate(itertools.permutations(range(4))):
        event = payment(number)
        report, review = ({"id": number, "kind": kind} for kind in ("chargeback", "review"))
        steps = [
            ([event], []),
            ([], [prediction(event)]),
            ([report | {"label": 1}],),
            ([review | {"label": 0}],),
        ]
        for step in order:
            desk.follow(*steps[step])
        case = desk.get(f"/cases/{number}")
        assert (case["state"], case["stake"], case["outcome"]["source"]) == ("labelled", 100, "chargebacks")
    assert desk.queue() == []


def test_a_repeat_and_a_restart_open_no_second_case(desk):
    desk.flag(payment("a"), payment("a", 999), payment("b"))
    assert desk.verdict("b", 0) == 200
    desk.flag(payment("b"))
    desk.close()
    desk.start()
    desk.flag(payment("c", 20))
    assert [(case["id"], case["stake"]) for case in desk.get("/cases")["cases"]] == [("a", 100), ("c", 20)]
    assert desk.desk.follower.tally["events"] == 1


def test_cases_age_by_the_streams_time_and_expire_with_their_wait(desk_with):
    desk = desk_with(labels={"wait": "2d"})
    desk.flag(payment("old"), payment("young", time=START + 86_400))
    desk.flag(*(payment(n, time=START + 90_000) for n in range(9)), action="pass")
    assert desk.get("/cases/old")["age_seconds"] == pytest.approx(90_000, abs=60)
    assert "streamcost_desk_oldest_case_seconds 900" in desk.get("/metrics")
    desk.flag(payment("misdated", time=2 * START), action="pass")
    assert desk.queue() == ["old", "young"]
    desk.flag(*(payment(n, time=START + 200_000) for n in range(10, 40)), action="pass")
    assert desk.queue() == ["young"]
    assert desk.verdict("old", 1) == 409
    assert 'desk_unreviewed_cases_total{cause="expired"} 1.0' in desk.get("/metrics")


@pytest.mark.slow
def test_the_file_levels_off_and_keeps_the_dearest_cases_with_their_links(desk_with):
    desk = desk_with(desk={"listen": "127.0.0.1:0", "max_events": 10_000, "max_cases": 50})
    desk.flag(payment("dear", 9_000, card="c"), payment("decided", card="c"))
    assert desk.verdict("decided", 1) == 200
    pages = []
    for start in range(0, 8 * 8_192, 8_192):
        events = [payment(n, device=n % 999) for n in range(start, start + 8_192)]
        labels = [{"id": f"stray {n}", "label": 0} for n in range(start, start + 3_000)]
        desk.follow(events + labels, [prediction(e, "pass" if e["id"] % 20 else "flag") for e in events])
        with reading(desk.folder / "state/desk") as connection:
            pages += connection.execute("PRAGMA page_count").fetchone()
    assert pages[-1] < 1.03 * pages[4]
    assert (len(desk.queue()), desk.queue()[0], desk.ask("/cases/1")[0]) == (50, "dear", 404)
    assert [each["verdict"]["label"] for each in desk.get("/cases/dear")["linked"]] == [1]


def test_it_waits_for_a_slow_daemon_so_that_a_case_still_has_its_event(desk_with):
    desk = desk_with(desk={"listen": "127.0.0.1:0", "max_events": 10_000})
    events = [payment(n) for n in range(20_000)]
    desk.follow(events)
    desk.follow([], [prediction(events[0]), prediction(events[-1])])
    assert desk.get("/cases/0")["stake"] == 100
    desk.follow([], [prediction(event, "pass") for event in events])
    assert desk.get("/cases/19999")["event"]["amount"] == 100


def test_the_docs_list_exactly_the_metrics_that_exist(desk):
    table = (Path(__file__).parents[2] / "docs/desk.md").read_text().partition("`streamcost_desk_`")[2]
    cells = re.findall(r"^\| (`.*?) \|", table, re.M)
    served = re.findall(r"^# TYPE streamcost_desk_(\w+)", desk.get("/metrics"), re.M)
    assert {name for cell in cells for name in re.findall(r"`(\w+)", cell)} == set(served)


def test_a_record_that_makes_the_desk_raise_is_skipped_alone(desk, monkeypatch):
    monkeypatch.setattr("streamcost.desk.intake.masked", lambda name: {}[name] if name == "poison" else name)
    desk.follow([payment("a"), payment("b", poison=1), payment("c")])
    assert [desk.ask(f"/cases/{name}")[0] for name in "abc"] == [200, 404, 200]
    assert 'desk_records_total{kind="unreadable"} 1.0' in desk.get("/metrics")


def test_no_record_stops_it_and_any_id_can_be_reached(desk):
    ids = ["a/b?c#d", "ü 漢", 10**25, 1.5, "x" * 1_000, "verdict", "%41"]
    odd = {
        "big": 10**40,
        "half": "\ud83d",
        "nan": float("nan"),
        "deep": [[{"a": [1]}]],
        "vector": [0.5] * 400,
    }
    for name in ("events", "predictions"):
        (desk.folder / f"{name}.jsonl").write_bytes(b'\xff\n[]\n{"id":\n{"@source":"desk","@forget":7}\n')
    desk.follow([], [prediction(payment("bad"), tags={"t": {"reasons": [7]}})])
    desk.flag(*(payment(each, **odd) for each in ids))
    for each in ids:
        path = quote(str(each), safe="")
        assert desk.get(f"/cases/{path}")["event"]["vector"] == "(400 numbers)"
        assert "<h1>" in desk.get(f"/case?id={path}")
        assert desk.verdict(path, 1) == 200
    assert [record["id"] for record in desk.written()] == ids
    assert desk.queue() == []
