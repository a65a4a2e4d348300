"""A real Prometheus scrapes a running group of two workers, and is asked what Grafana would ask."""

import json
import math
import re
import subprocess
import sys
import time
import tomllib
import urllib.parse
from contextlib import ExitStack, contextmanager, suppress

import pytest
import yaml

from tests.support.daemon import RunningDaemon, write_config
from tests.support.desk import RunningDesk
from tests.support.documents import tickets, toml_of
from tests.support.labelled_shop import CONFIG, labelled_stream
from tests.support.operations import DEPLOY, Client, served, tool
from tests.support.streams import Driver
from tests.support.waiting import eventually, free_port

DASHBOARD = DEPLOY / "grafana/streamcost.json"
RULES = DEPLOY / "prometheus/alerts.yml"
PANELS = {
    panel["title"]: panel for panel in json.loads(DASHBOARD.read_text())["panels"] if "targets" in panel
}
FOR_DOCUMENTS = {
    panel["title"]: panel
    for row in json.loads(DASHBOARD.read_text())["panels"]
    for panel in row.get("panels", ())
}
RECORDS = list(labelled_stream(3_000))


class Prometheus(Client):
    def api(self, path, **parameters):
        answer = self.get(f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert answer.status == 200, answer.text
        return answer.json["data"]

    def values(self, query, instance=".+"):
        variables = {"$job": "streamcost", "$instance": instance, "$__rate_interval": "10m", "$__range": "1h"}
        for name, value in variables.items():
            query = query.replace(name, value)
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]

    def shown(self, title, instance=".+"):
        return [
            v
            for target in (PANELS | FOR_DOCUMENTS)[title]["targets"]
            for v in self.values(target["expr"], instance)
        ]

    def is_up(self):
        with suppress(ConnectionError):
            return self.get("/-/ready").status == 200

    def wait_for_scrapes(self, targets):
        query = f"timestamp(streamcost_events_total) > {time.time()}"
        eventually(lambda: len(self.values(query)) == targets, every=0.2)


@contextmanager
def running_prometheus(folder, targets, desk):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(RULES)]}
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    config["scrape_configs"][1]["static_configs"] = [{"targets": [desk] if desk else []}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    prometheus = Prometheus(free_port())
    command = [
        tool("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{prometheus.port}",
        "--log.level=error",
    ]
    with subprocess.Popen(command) as process:
        try:
            eventually(prometheus.is_up)
            yield prometheus
        finally:
            process.kill()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, broker):
    """Prometheus, the workers, and every prediction, once the demo's payments have passed."""
    tool("prometheus")
    folder = tmp_path_factory.mktemp("stack")
    settings = tomllib.loads(CONFIG) | {
        "decision": {"max_flag_rate": 0.05},
        "rules": [{"name": "tiny", "when": "amount < 10", "action": "pass"}],
    }
    with ExitStack() as running:
        kafka = broker.kafka_section(partitions=4, lessons=broker.topic("lessons"))
        workers = [
            running.enter_context(RunningDaemon(write_config(folder / name, kafka=kafka, **settings)))
            for name in "ab"
        ]
        own = write_config(folder / "desk", kafka=kafka, desk={"listen": "127.0.0.1:0"}, **settings)
        desk, targets = running.enter_context(RunningDesk(own)), [worker.address for worker in workers]
        prometheus = running.enter_context(running_prometheus(folder, targets, desk.address))
        workers[0].until(lambda: [worker.partitions() for worker in workers] == [2, 2])
        prometheus.wait_for_scrapes(len(workers))
        assert workers[0].request("/score", RECORDS[0])[0] == 200
        # In parts, or every payment might be scored before the first lesson comes round.
        for start in range(0, len(RECORDS), 2_000):
            broker.write(kafka["events"], [b"{", *RECORDS[start : start + 2_000]])
            workers[0].until(lambda: broker.settled(kafka["group"], kafka["events"]), every=0.2)
        prometheus.wait_for_scrapes(len(workers))
        yield prometheus, workers, broker.read(kafka["predictions"])


def test_every_query_of_every_panel_gets_data(stack):
    prometheus, *_ = stack
    queries = [(title, target["expr"]) for title, panel in PANELS.items() for target in panel["targets"]]
    answers = {query: prometheus.values(query[1]) for query in queries}
    assert [
        query for query, values in answers.items() if not (values and all(map(math.isfinite, values)))
    ] == []
    numbers = [title for title, panel in PANELS.items() if panel["type"] == "stat"]
    assert [title for title in numbers if len(prometheus.shown(title)) != 1] == []


def test_the_workers_add_up_to_the_whole_stream(stack):
    prometheus, workers, predictions = stack
    amounts = {record["id"]: record["amount"] for record in RECORDS if "amount" in record}
    frauds = {record["id"] for record in RECORDS if record.get("label")}
    flagged = {prediction["id"] for prediction in predictions if prediction["flag"]}
    reference = min(sum(amounts[key] for key in frauds), 5 * len(amounts))
    spent = 5 * len(flagged) + sum(amounts[key] for key in frauds - flagged)

    assert prometheus.shown("Saved") == [pytest.approx(reference - spent)]
    assert prometheus.shown("Savings") == [pytest.approx(1 - spent / reference)]
    assert prometheus.shown("Recall") == [pytest.approx(len(frauds & flagged) / len(frauds))]
    assert prometheus.shown("Precision") == [pytest.approx(len(frauds & flagged) / len(flagged))]
    assert prometheus.values("sum(streamcost_events_total)") == [len(amounts)]
    assert set(prometheus.shown("Label coverage")) == set(prometheus.shown("Workers ready")) == {1}
    assert prometheus.shown("Give or take") == [0]
    assert prometheus.shown("Saved, with its 95% interval") == [pytest.approx(reference - spent)] * 3
    shares = [sum(prometheus.shown("Spent", worker.address)) for worker in workers]
    assert 0 not in shares
    assert sum(prometheus.shown("Spent")) == pytest.approx(sum(shares))


def test_the_variables_offer_the_stream_and_its_workers(stack):
    prometheus, workers, _ = stack
    source, *variables = json.loads(DASHBOARD.read_text())["templating"]["list"]
    offered = {}
    for variable in variables:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": selector.replace("$job", "streamcost")}
        offered[variable["name"]] = prometheus.api(f"label/{label}/values", **match)
    assert offered == {"job": ["streamcost"], "instance": sorted(worker.address for worker in workers)}
    assert {panel["datasource"]["uid"] for panel in PANELS.values()} == {f"${{{source['name']}}}"}


def test_every_rule_evaluates_and_names_only_metrics_that_are_served(stack):
    prometheus, *_ = stack
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    holding = {rule.get("alert") for rule in rules if prometheus.values(rule["expr"])}
    assert not holding & {"StreamcostDown", "StreamcostStalled", "StreamcostCheckpointOld"}
    selectors = {s for rule in rules for s in re.findall(r"(?<!:)streamcost_\w+(?:\{.*?\})?", rule["expr"])}
    unserved = [selector for selector in selectors if not prometheus.values(selector)]
    assert unserved == ['streamcost_label_disagreement_timestamp_seconds{bound="since"}']  # Only in an alarm.


def test_the_panels_of_tags_and_classes_show_each_ones_ledger(tmp_path):
    with ExitStack() as running:
        drivers = [
            running.enter_context(Driver(toml_of(kind, http={"listen": "127.0.0.1:0"})))
            for kind in ("tags", "classes")
        ]
        targets = [f"127.0.0.1:{running.enter_context(served(each)).port}" for each in drivers]
        for driver, kind in zip(drivers, ("tags", "classes"), strict=True):
            driver.send(tickets(150, kind=kind))
        prometheus = running.enter_context(running_prometheus(tmp_path, targets, desk=None))
        prometheus.wait_for_scrapes(len(targets))

        tags = [own.ours for own in drivers[0].status.money.tags.values()]
        classes = drivers[1].status.money.classes.classes.values()
        expected = {
            "Saved on each tag": [own.saved for own in tags],
            "Recall of each tag": [own.recall for own in tags],
            "Dearest classes": [own.spent for own in classes],
            "Hardest classes": [own.right / own.events for own in classes],
        }
        assert expected.keys() == FOR_DOCUMENTS.keys()
        for title, values in expected.items():
            assert sorted(prometheus.shown(title)) == pytest.approx(sorted(values)), title
        for driver, target in zip(drivers, targets, strict=True):
            assert prometheus.shown("Saved", target) == [pytest.approx(driver.status.ours.saved)]


def test_the_json_is_what_the_builder_prints():
    built = subprocess.run([sys.executable, DEPLOY / "grafana/build.py"], capture_output=True, check=True)
    assert json.loads(built.stdout) == json.loads(DASHBOARD.read_text())
