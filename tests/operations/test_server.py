import json
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from streamcost.config import parse_config
from streamcost.errors import ConfigError, StreamcostError, TransportError
from streamcost.inlet import Inlet
from streamcost.opening import open_engine
from streamcost.serve import http
from streamcost.serve.routes import MAX_SCORERS
from streamcost.serve.vitals import STUCK_AFTER, Vitals
from tests.support.operations import Client, config_with, served
from tests.support.streams import Driver

EVENT = {"amount": 10}


def test_health_and_readiness_follow_the_loop():
    vitals = Vitals()
    with Driver(config_with()) as driver, served(driver, vitals) as client:
        assert client.get("/readyz")[:2] == (503, "starting\n")
        vitals.beat(None)
        assert client.get("/readyz")[:2] == client.get("/healthz")[:2] == (200, "ok\n")
        vitals.beat("Kafka is away")
        assert client.get("/readyz")[:2] == (503, "Kafka is away\n")
        assert client.get("/healthz").status == client.score(EVENT).status == 200
        assert (client.metric("alive"), client.metric("ready")) == (1, 0)


def test_a_loop_that_is_stuck_with_the_engine_is_reported_on_every_path():
    now = [0.0]
    vitals = Vitals(lambda: now[0])
    vitals.beat(None)
    with Driver(config_with()) as driver, served(driver, vitals) as client, driver.stored.changing():
        now[0] = STUCK_AFTER
        assert client.get("/healthz").status == client.get("/readyz").status == 503
        assert client.score(EVENT).json["reason"] == "stuck"
        assert client.metric("alive") == 0


def test_a_loop_that_ends_a_long_command_has_time_to_finish_its_turn():
    now, occupied = [0.0], [True]
    vitals = Vitals(lambda: now[0], lambda: occupied[0])
    now[0] = 10 * STUCK_AFTER
    assert vitals.alive()
    occupied[0] = False
    assert vitals.alive()
    now[0] += STUCK_AFTER
    assert not vitals.alive()


def test_a_flood_of_scores_is_shed_and_leaves_the_probes_free():
    with (
        Driver(config_with()) as driver,
        ThreadPoolExecutor(MAX_SCORERS + 1) as callers,
        served(driver) as client,
    ):
        with driver.stored.changing():
            calls = as_completed([callers.submit(client.score, EVENT) for _ in range(MAX_SCORERS + 1)])
            assert next(calls).result().json["reason"] == "busy"
            assert client.get("/healthz").status == 200
        assert [call.result().status for call in calls] == [200] * MAX_SCORERS
        counts = [client.metric("score_duration_seconds_count", code=code) for code in ("200", "503")]
        assert counts == [MAX_SCORERS, 1]
        assert client.score(EVENT).status == 200


def test_events_that_wait_for_the_stream_leave_room_for_scores(tmp_path):
    outage = threading.Event()

    class AwayInlet(Inlet):
        def _write(self, records):
            outage.wait(60)
            raise TransportError("Kafka is away")

    config = parse_config(config_with(ingest=True))
    with (
        open_engine(config, tmp_path) as stored,
        ThreadPoolExecutor(MAX_SCORERS + 1) as callers,
        http.serve_http(config, stored, Vitals(), AwayInlet()) as url,
    ):
        client, body = Client(int(url.rpartition(":")[2])), json.dumps(EVENT)
        calls = as_completed(
            [callers.submit(client.ask, "POST", "/events", body) for _ in range(MAX_SCORERS + 1)]
        )
        try:
            assert next(calls).result().json["reason"] == "busy"
            assert client.score(EVENT).status == client.get("/healthz").status == 200
        finally:
            outage.set()
        assert {call.result().json["reason"] for call in calls} == {"not_stored"}


def test_wrong_paths_and_methods_say_what_is_right():
    with Driver(config_with()) as driver, served(driver) as client:
        missing, wrong = client.get("/predict"), client.get("/score")
        assert missing.status == 404
        assert "/score" in missing.json["detail"]
        assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")
        assert client.ask("HEAD", "/healthz")[:2] == (200, "")


def test_beyond_loopback_scoring_is_off_without_a_token():
    with Driver(config_with(listen="0.0.0.0:0")) as driver, served(driver) as client:
        answer = client.score(EVENT, Authorization="Bearer ")
        assert answer.status == 403
        assert "http.token" in answer.json["detail"]
        assert client.get("/metrics").status == client.get("/healthz").status == 200


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "0.0.0.0:0"])
def test_a_token_is_needed_wherever_one_is_set(listen):
    with Driver(config_with(listen=listen, token="sesame\n")) as driver, served(driver) as client:
        assert client.score(EVENT).headers["WWW-Authenticate"] == "Bearer"
        for wrong in ("", "sesame", "Bearer", "Bearer sesam", "Bearer sésame", "Basic sesame"):
            assert client.score(EVENT, Authorization=wrong).status == 401
        for right in ("Bearer sesame", "bearer  sesame"):
            assert client.score(EVENT, Authorization=right).status == 200
        assert "sesame" not in client.get("/metrics").text


@pytest.mark.parametrize("token", ["", " \n"])
def test_a_blank_token_is_a_config_error(token):
    with pytest.raises(ConfigError, match=r"http\.token"):
        parse_config(config_with(token=token))


def test_a_port_in_use_is_named_and_is_free_again_after_a_stop():
    with Driver(config_with()) as first, served(first) as client:
        assert client.get("/healthz").status == 200
        same = config_with(listen=f"127.0.0.1:{client.port}")
        message = rf"127.0.0.1:{client.port}: address already in use.*http\.listen"
        with Driver(same) as second, pytest.raises(StreamcostError, match=message), served(second):
            pass
    with Driver(same) as second, served(second) as client:
        assert client.get("/healthz").status == 200


def test_a_caller_that_falls_silent_holds_up_nobody_and_is_cut_off(monkeypatch):
    monkeypatch.setattr(http, "IDLE_SECONDS", 1)
    with Driver(config_with()) as driver, served(driver) as client:
        callers = [socket.create_connection(("127.0.0.1", client.port), timeout=20) for _ in range(12)]
        for caller in callers:
            caller.sendall(b"POST /score HTTP/1.1\r\nContent-Length: 50\r\n\r\n{")
        assert client.score(EVENT).status == 200
        for caller in callers:
            with caller:
                assert caller.recv(1) == b""


@pytest.mark.parametrize("begun", [b"", b"POST /score HTTP/1.1\r\nContent-Length: 50\r\n\r\n{"])
def test_more_stalled_connections_than_are_kept_leave_the_probes_free(stack, monkeypatch, begun):
    monkeypatch.setattr(http, "IDLE_SECONDS", 600)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Both ends are in this process.
    with Driver(config_with()) as driver, served(driver) as client:
        callers = []
        for _ in range(530):
            callers.append(stack.enter_context(socket.create_connection(("127.0.0.1", client.port), 20)))
            callers[-1].sendall(begun)
        assert client.get("/healthz").status == client.get("/metrics").status == 200
        callers[-1].sendall(b" " * 49 if begun else b"GET /healthz HTTP/1.1\r\n\r\n")
        assert callers[-1].recv(4) == b"HTTP"
