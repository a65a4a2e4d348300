"""What a verdict writes to the stream, and who is handed which case."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamcost.desk.claims import CLAIM_SECONDS, Claims
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from tests.support.desk import payment, prediction


def test_a_verdict_is_written_once_however_often_it_is_sent(desk):
    desk.flag(payment("a"), payment("b"))
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: desk.verdict("a", 1, note="card 4111 1111 1111 1111"), range(8))) == {
            200
        }
    desk.follow()
    [record], [said] = desk.written(), desk.get("/cases/a")["verdicts"]
    assert (record["@source"], record["id"], record["label"]) == ("desk", "a", 1)
    assert (said["reviewer"], said["note"]) == ("r1", "card ****1111")
    assert desk.queue() == ["b"]


def test_one_that_is_sent_again_after_a_failure_between_its_two_writes_counts_once(desk, monkeypatch):
    desk.flag(payment("a"))
    with monkeypatch.context() as patched:
        patched.setattr("streamcost.desk.verdicts.Casebook", None)
        assert desk.verdict("a", 1) == 500
    assert desk.verdict("a", 1) == 200
    desk.follow()
    assert len(desk.get("/cases/a")["verdicts"]) == 1


def test_a_bad_verdict_is_refused_and_writes_nothing(desk):
    desk.flag(payment("a"))
    assert desk.verdict("nobody", 1) == desk.verdict("a", 1, ids=["nobody"]) == 404
    assert {desk.verdict("a", label) for label in (2, "maybe", None, [1], {})} == {422}
    assert desk.verdict("a", 1, note="x" * 2_001) == desk.verdict("a", 1, lable=1) == 422
    assert desk.ask("/cases/a/verdict", b"{")[0] == 400
    assert desk.ask("/cases/a/verdict")[0] == 405
    assert (desk.written(), desk.queue()) == ([], ["a"])


def test_a_group_is_decided_and_taken_back_and_who_said_what_is_kept(desk):
    desk.flag(payment("a"), payment("b"), payment("c"))
    assert desk.verdict("a", 1, ids=["b"]) == 200
    assert desk.queue() == ["c"]
    assert desk.verdict("a", 0, reviewer="r2", overrule=False) == 409
    assert desk.verdict("a", 0, reviewer="r2") == 200
    for _ in range(2):
        assert desk.ask("/verdicts", {"ids": ["a", "b"], "reviewer": "r3"}, "DELETE")[0] == 200
    desk.follow()
    assert desk.queue() == ["a", "b", "c"]
    said = [(each["reviewer"], each["label"]) for each in desk.get("/cases/a")["verdicts"]]
    assert said == [("r1", 1), ("r2", None), ("r2", 0), ("r3", None)]
    assert "Taken back" in desk.get("/verdicts?by=r3")
    assert "r2" not in desk.get("/verdicts?by=r3")


def test_a_verdict_is_not_kept_for_longer_than_the_config_says(desk_with):
    desk = desk_with(desk={"listen": "127.0.0.1:0", "keep_verdicts": "0s"})
    desk.flag(payment("a"))
    assert desk.verdict("a", 1) == 200
    time.sleep(0.01)
    desk.follow()
    assert (desk.get("/cases/a")["verdicts"], desk.queue()) == ([], [])


def test_a_lost_file_is_rebuilt_from_the_stream_with_its_verdicts(desk):
    desk.flag(payment("a"), payment("b"), payment("c"))
    desk.verdict("a", 1, ids=["b"], note="same ring")
    desk.ask("/cases/b/verdict", method="DELETE")
    before = desk.get("/cases/a")["verdicts"]
    desk.close()
    shutil.rmtree(desk.folder / "state")
    desk.start()
    desk.follow()
    assert (desk.queue(), desk.get("/cases/a")["verdicts"]) == (["b", "c"], before)


@pytest.mark.parametrize(
    "sections",
    [
        {"event": {"positive": [2], "negative": [1]}},
        {"event": {"positive": ["acq"], "negative": "*", "where": "amount > 0"}},
        {"event": {"id": "order", "label": "status"}},
        {"fields": {"label": 'label == "spam"', "id": 'concat("shop-", id)'}},
    ],
)
def test_the_daemon_reads_a_verdict_as_it_was_meant(desk_with, sections):
    desk = desk_with(**sections)
    decoder, events = Decoder(desk.config), [payment(name, order=name) for name in "ab"]
    ids = decoder.decode([Record("", 0, dict(event)) for event in events]).ids.tolist()
    desk.follow(events, [prediction(payment(each)) for each in ids])
    assert desk.verdict(ids[0], 1) == desk.verdict(ids[1], 0) == 200
    lines = (desk.folder / "events.jsonl").read_bytes().splitlines()[2:]
    batch = decoder.decode([Record("", 0, line) for line in lines])
    assert (batch.keys.tolist(), batch.labels.tolist(), batch.origins()) == (ids, [1, 0], ["desk"] * 2)
    assert [desk.get(f"/cases/{each}")["verdict"]["label"] for each in ids] == [1, 0]


def test_a_verdict_whose_cost_needs_an_outcome_has_to_bring_it(desk_with):
    costs = {"false_negative": "lost", "false_positive": 5}
    desk = desk_with(event={"outcome": ["lost"]}, costs=costs)
    desk.flag(payment("a"), payment("b"))
    assert (desk.verdict("a", 1), desk.verdict("b", 0)) == (422, 200)
    assert desk.verdict("a", 1, outcome={"lost": 80}) == 200
    assert desk.written()[-1]["lost"] == 80
    assert 'data-field="lost"' in desk.get("/case?id=a")


def test_an_event_without_an_id_takes_no_verdict_that_the_daemon_would_lose(desk):
    desk.follow([{"amount": 70}], [prediction({"id": 0})])
    assert (desk.get("/cases/0")["stake"], desk.verdict(0, 1)) == (70, 422)


def test_reviewers_who_ask_at_once_are_handed_different_cases(desk):
    desk.flag(*(payment(n, 100 - n) for n in range(7)))

    def handed(name, query=""):
        return desk.ask(f"/next?{query}", Cookie=f"streamcost_reviewer={name}")[2]["Location"]

    assert (handed("ann"), handed("ann"), handed("ann", "skip=0")) == ("case?id=0", "case?id=0", "case?id=1")
    with ThreadPoolExecutor(7) as pool:
        others = sorted(pool.map(handed, "bcdefgh"))
    assert others == ["./?done=1", *(f"case?id={n}" for n in (0, 2, 3, 4, 5, 6))]


def test_a_claim_ends_when_its_page_is_closed():
    now = 0.0
    claims = Claims(lambda: now)
    assert (claims.claim("ann", 7), claims.claim("bob", 7)) == (None, "ann")
    now = CLAIM_SECONDS + 1
    assert (claims.claim("bob", 7), claims.claim("ann", 7)) == (None, "bob")
