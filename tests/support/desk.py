"""The desk as a process, or in this one on real files and a real port, with the test as its daemon."""

import json
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack

from streamcost.config import load_config
from streamcost.desk.application import open_desk
from streamcost.desk.feeds import feed_of
from tests.support.daemon import RunningDaemon, write_config

START = 1_700_000_000
SHOP = {
    "costs": {"false_negative": "amount", "false_positive": 5, "true_positive": 5},
    "history": {"keys": ["card", "device"]},
    "files": {"events": "events.jsonl", "predictions": "predictions.jsonl"},
    "http": {"listen": "127.0.0.1:0", "ingest": True},
    "desk": {"listen": "127.0.0.1:0"},
}


def payment(event_id, amount=100, **fields):
    return {"id": event_id, "time": START, "amount": amount, "card": f"card of {event_id}"} | fields


def prediction(event, action="flag", **fields):
    figures = {"probability": 0.5, "expected_saving": event.get("amount", 12) / 2 - 5, "reasons": []}
    decision = {"action": action, "flag": action != "pass", "time": event.get("time")}
    return {"id": event["id"]} | figures | decision | fields


def append(path, records):
    with path.open("a") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def ask(url, body=None, method=None, **headers):
    """The status, the body (parsed if it is JSON) and the headers of the answer."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), _NoRedirect)
    try:
        response = opener.open(urllib.request.Request(url, data, headers, method=method), timeout=40)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text, is_json = response.read().decode(), "json" in response.headers["Content-Type"]
        return response.status, json.loads(text) if is_json else text, response.headers


class RunningDesk(RunningDaemon):
    def __init__(self, config):
        super().__init__(config, command="desk")

    def ask(self, path, body=None, method=None):
        return ask(f"http://{self.address}{path}", body, method)[:2]

    def has_open(self, count):
        return self.until(lambda: self.ask("/cases")[1]["total"] == count)


class LocalDesk:
    def __init__(self, folder, **sections):
        self.folder, self.path = folder, write_config(folder, **SHOP | sections)
        self.config, self._stack = load_config(self.path), ExitStack()
        self.start()

    def start(self):
        self.desk = self._stack.enter_context(open_desk(self.config, feed_of))
        self.url = self.desk.url.replace("0.0.0.0", "127.0.0.1")

    def close(self):
        self._stack.close()

    def write(self, events=(), predictions=()):
        append(self.folder / "events.jsonl", events)
        append(self.folder / "predictions.jsonl", predictions)

    def follow(self, events=(), predictions=()):
        self.write(events, predictions)
        while self.desk.follower.step() or self.desk.follower.step():
            pass
        self.desk.follower.tidy()

    def flag(self, *events, action="flag", **fields):
        self.follow(events, [prediction(event, action, **fields) for event in events])

    def ask(self, path, body=None, method=None, **headers):
        return ask(self.url + path, body, method, **headers)

    def get(self, path, **headers):
        status, body, _ = self.ask(path, **headers)
        assert status == 200, body
        return body

    def queue(self, query=""):
        return [case["id"] for case in self.get(f"/cases?{query}")["cases"]]

    def verdict(self, event_id, label, **fields):
        return self.ask(f"/cases/{event_id}/verdict", {"label": label, "reviewer": "r1"} | fields)[0]

    def written(self):
        """The desk's verdicts in the stream."""
        lines = (self.folder / "events.jsonl").read_bytes().splitlines()
        return [json.loads(line) for line in lines if b'"@desk"' in line]

    def stored_bytes(self):
        return stored_bytes(self.folder / "state/desk")


def stored_bytes(folder):
    """Every byte of the desk's files. Another process reads them, since closing one drops SQLite's locks."""
    return subprocess.run(["cat", *folder.iterdir()], capture_output=True).stdout
