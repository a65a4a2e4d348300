"""Who may use the desk, and the configs that it refuses."""

import time

import pytest

from streamcost.desk.sign_in import SESSION_SECONDS
from tests.support.daemon import write_config
from tests.support.desk import SHOP, payment

WITH_TOKEN = {"http": {"ingest": True, "token": "s3cret"}}
PRIVATE = ("/", "/next", "/case?id=a", "/verdicts", "/cases", "/cases/a")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
def test_no_other_site_can_post_a_verdict(desk, headers):
    desk.flag(payment("a"))
    assert desk.ask("/cases/a/verdict", {"label": 1}, **headers)[0] == 403
    assert desk.written() == []


def test_a_site_that_points_its_name_at_loopback_reads_nothing(desk):
    assert {desk.ask(path, Host="rebound.example")[0] for path in (*PRIVATE, "/metrics")} == {403}


def test_the_token_or_a_session_opens_it(desk_with, monkeypatch):
    desk = desk_with(**WITH_TOKEN)
    desk.flag(payment("a"))
    assert {desk.ask(path)[0] for path in PRIVATE} == {desk.verdict("a", 1)} == {401}
    assert desk.get("/healthz") == "ok\n"
    assert desk.get("/cases", Authorization="Bearer s3cret")["total"] == 1
    assert desk.ask("/sign-in", b"token=wrong")[0] == 401

    cookie = desk.ask("/sign-in", b"token=s3cret")[2]["Set-Cookie"]
    session = cookie.partition(";")[0]
    assert "HttpOnly" in cookie
    assert "s3cret" not in cookie
    assert desk.get("/cases", Cookie=session)["total"] == 1
    assert desk.ask("/cases/a/verdict", {"label": 1}, Cookie=session, Origin="http://shop.example")[0] == 403
    assert desk.ask("/cases", Cookie=session.replace("=", "=9"))[0] == 401
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert desk.ask("/cases", Cookie=session)[0] == 401


def test_behind_a_proxy_the_header_names_the_reviewer(desk_with):
    desk = desk_with(desk={"listen": "127.0.0.1:0", "user_header": "X-Forwarded-User"}, **WITH_TOKEN)
    desk.flag(payment("a"))
    verdict, token = (
        ("/cases/a/verdict", {"label": 1, "reviewer": "boss"}),
        {"Authorization": "Bearer s3cret"},
    )
    assert desk.ask(*verdict, X_Forwarded_User="ann")[0] == 401
    assert desk.ask(*verdict, **token)[0] == 403
    assert desk.ask(*verdict, X_Forwarded_User="ann", Sec_Fetch_Site="cross-site", **token)[0] == 403
    assert desk.ask(*verdict, X_Forwarded_User="ann", **token)[0] == 200
    assert desk.written()[0]["@desk"]["reviewer"] == "ann"


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"desk": {"listen": "0.0.0.0:0"}}, "beyond loopback, so set http.token"),
        ({"desk": {"listen": "9470"}}, "desk.listen: '9470' is not a host and port"),
        ({"desk": {"actions": ["flags"]}}, "did you mean 'flag'?"),
        ({"http": {}}, "set http.ingest = true"),
        ({"files": {"events": "events.jsonl"}}, "files.predictions, which therefore has to be a file"),
        ({"labels": {"sources": [{"topic": "desk"}], "silence": "drop"}}, "rename the other"),
    ],
)
def test_a_config_that_cannot_work_is_refused_with_its_cause(command, tmp_path, sections, message):
    assert message in command("desk", write_config(tmp_path, **SHOP | sections), status=2)


def test_a_second_desk_is_kept_off_the_file(command, desk):
    assert "another streamcost is using the desk" in command("desk", desk.path, status=1)
