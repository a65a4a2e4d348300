"""The desk's Prometheus metrics, read at scrape time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from streamcost.serve.metric_families import counter, gauge

if TYPE_CHECKING:
    from streamcost.desk.application import Desk


class _DeskCollector(Collector):
    def __init__(self, desk: "Desk") -> None:
        self._desk = desk

    def collect(self) -> Iterator[Metric]:
        desk = self._desk
        with desk.lookup() as lookup:
            totals = lookup.totals()
        read, said = desk.follower.tally, desk.verdicts.tally
        yield gauge("desk_open_cases", "Cases that wait for a verdict", totals.cases)
        yield gauge("desk_open_stake", "The money at stake in the open cases", totals.stake or 0.0)
        yield gauge("desk_oldest_case_seconds", "The age of the oldest open case", totals.oldest)
        yield gauge("desk_connected", "1 while verdicts can be stored", float(not desk.feed.obstacle()))
        yield gauge("desk_lag_records", "Records in Kafka that the desk has yet to read", desk.feed.lag())
        records = {name: read[name] for name in ("events", "predictions", "unreadable")}
        yield counter("desk_records", "Records read", records, "kind")
        unreviewed = {name: read[name] for name in ("expired", "dropped")}
        yield counter("desk_unreviewed_cases", "Cases that closed without any label", unreviewed, "cause")
        results = {name: said[name] for name in ("given", "taken_back", "not_stored")}
        yield counter("desk_verdicts", "Verdicts, by what became of them", results, "result")


def desk_registry(desk: "Desk") -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_DeskCollector(desk))
    ProcessCollector(registry=registry)
    return registry
