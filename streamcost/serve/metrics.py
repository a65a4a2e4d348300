"""Prometheus metrics, read from the engine and the loop at scrape time. See docs/reference/metrics.md."""

import platform
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import attrgetter

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

import streamcost
from streamcost.config import Config
from streamcost.engine.counters import PROBABILITY_BOUNDS
from streamcost.escaping import printable
from streamcost.events.records import REASONS
from streamcost.monitor.monitors import MONITORS
from streamcost.monitor.status import Status
from streamcost.monitor.values import NULL, STRINGS
from streamcost.serve.metric_families import counter, gauge, histogram
from streamcost.serve.money_metrics import money_metrics
from streamcost.serve.question_metrics import by_class
from streamcost.serve.vitals import Vitals
from streamcost.state.stored_engine import StoredEngine
from streamcost.trainer_process.process import TrainerProcess

_TALLIES = {
    "labels": "Labels read, alone or on their event.",
    "duplicate_events": "Events whose id was already waiting.",
    "duplicate_labels": "Labels that repeated what was known.",
    "early_labels": "Labels that came before their event.",
    "reversed_labels": "Labels that overturned an earlier one.",
    "unmatched_labels": "Labels given up on, since no event with their id was waiting.",
    "silent_events": "Events whose wait ended without a label.",
    "evicted_events": "Events that lost their features, or their place, to labels.max_waiting.",
    "dropped_events": "Evicted events that left no stub, and so are in the ledger only by estimate.",
    "misdated_events": "Events dated far ahead of the stream, which wait from the stream's time instead.",
    "undone_labels": "Labels that an undo took out.",
    "uncosted_events": "Events that a rule decided without usable costs. They are in no sum of money.",
    "skipped": "Records that met no `where`, and tombstones.",
}


def registry_of(config: Config, stored: StoredEngine, vitals: Vitals) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(config, stored, vitals))
    ProcessCollector(registry=registry)
    if trainer := vitals.trainer:
        ProcessCollector("streamcost_trainer", lambda: trainer.pid, registry=registry)
    return registry


def durations_of(path: str, registry: CollectorRegistry) -> Histogram:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    meaning, bounds = "From a request's last byte to its answer.", (0.0025, *Histogram.DEFAULT_BUCKETS)
    durations = Histogram(
        f"streamcost_{path}_duration_seconds", meaning, ["code"], registry=registry, buckets=bounds
    )
    durations.labels(200)
    return durations


class _Collector(Collector):
    """The engine counts over the life of its state, but counters here start at 0 with the process.

    After a crash the engine's counts fall back to the last checkpoint. Prometheus would take that for a
    reset to 0, and so the whole history for the traffic of one scrape interval.
    """

    def __init__(self, config: Config, stored: StoredEngine, vitals: Vitals) -> None:
        self._stored, self._vitals = stored, vitals
        self._build = (config.name, streamcost.__version__, platform.python_version())
        self._start = self._status()
        self._counts: dict[tuple[str, ...], tuple[float, float]] = {}
        self._one_scrape = threading.Lock()

    def collect(self) -> Iterator[Metric]:
        with self._one_scrape:
            families = list(self._families())
            for family in (family for family in families if family.type == "counter"):
                family.samples = list(map(self._rising, family.samples))
        return iter(families)

    def _rising(self, sample: Sample) -> Sample:
        """An undo takes the model's own counts back, which Prometheus would take for a reset too."""
        last, total = self._counts.get(series := (sample.name, *sample.labels.values()), (0.0, 0.0))
        self._counts[series] = sample.value, (total := total + max(0.0, sample.value - last))
        return sample._replace(value=total)

    def _families(self) -> Iterator[Metric]:
        yield gauge("build_info", "Always 1.", {self._build: 1}, "name", "version", "python")
        yield from _loop(self._vitals)
        if self._vitals.trainer:
            yield from _trainer(self._vitals.trainer)
        yield gauge(
            "config_info", "Always 1.", {use.digest: 1 for use in self._stored.configs[-1:]}, "digest"
        )
        if self._vitals.alive() and not self._stored.is_occupied:  # Or it would wait long for the engine.
            now = self._status()
            yield from money_metrics(now)
            yield from _decisions(now, self._start)
            yield from _input(now, self._start)
            yield _findings(now)
            yield from _times(now, self._start)
            yield from _model(now, self._start)

    def _status(self) -> Status:
        return self._stored.status()


def _loop(vitals: Vitals) -> Iterator[Metric]:
    yield gauge("alive", "1 while the loop turns.", vitals.alive())
    yield gauge("ready", "1 while records can flow.", vitals.flowing())
    yield counter("config_reloads", "Reloads of the config on SIGHUP.", vitals.reloads, "result")
    yield gauge("config_last_reload_successful", "0 after one that failed.", not vitals.reload_failed)
    yield gauge("lag_records", "Records not yet read.", vitals.lag, "topic", "partition")
    latency = (vitals.latency.bounds, *vitals.latency.read())
    yield histogram("latency_seconds", "From a record's timestamp to the end of its work.", *latency)
    yield gauge("checkpoint_timestamp_seconds", "When the state was last safe.", vitals.checkpoint_time)
    yield gauge("checkpoint_size_bytes", "The size of the stored state.", vitals.checkpoint_bytes)
    yield gauge(
        "checkpoint_duration_seconds", "How long the last checkpoint took.", vitals.checkpoint_seconds
    )


def _trainer(trainer: TrainerProcess) -> Iterator[Metric]:
    yield gauge("trainer_up", "1 while the trainer's process runs.", trainer.is_up)
    yield counter("trainer_restarts", "Trainers started in place of one that died.", trainer.restarts)
    meaning = "How long the stream has waited for a trainer that was behind its lag."
    yield counter("trainer_wait_seconds", meaning, trainer.seconds_waited)


def _decisions(now: Status, start: Status) -> Iterator[Metric]:
    yield counter("events", "Events scored.", now.events - start.events)
    yield counter("flags", "Events flagged.", now.flags - start.flags)
    earlier = _actions(start)
    actions = {name: count - earlier.get(name, 0) for name, count in _actions(now).items()}
    yield counter("actions", "Events that got the action.", actions, "action")
    rules = {name: count - start.rules.get(name, 0) for name, count in now.rules.items()}
    yield counter("rule_decisions", "Events that the rule decided.", rules, "rule")
    yield counter("let_through", "Events passed to measure a block.", now.let_through - start.let_through)
    yield counter("audits", "Unflagged events marked for review.", now.audits - start.audits)
    yield counter("asks", "Events whose label was asked for.", now.asks - start.asks)
    counts = [count - before for count, before in zip(now.probabilities, start.probabilities, strict=True)]
    total = now.probability_sum - start.probability_sum
    yield histogram("probability", "Predicted chances of label 1.", PROBABILITY_BOUNDS, [*counts, 0], total)
    yield gauge("recall_threshold", "The probability that earns a flag.", now.recall_threshold)
    yield gauge(
        "action_threshold",
        "The expected saving that earns an action which has a budget.",
        now.budget_thresholds,
        "action",
    )
    forgone = now.budget_forgone and now.budget_forgone - (start.budget_forgone or 0.0)
    yield counter("budget_forgone", "The expected saving of flags that the budget refused.", forgone)


def _actions(status: Status) -> Mapping[str, float]:
    classes = status.money.classes
    return by_class(classes, classes.decided) if classes else status.actions


def _input(now: Status, start: Status) -> Iterator[Metric]:
    yield counter("records", "Records read, of any kind.", now.records - start.records)
    dead = {reason: now.dead_letters.get(reason, 0) - start.dead_letters.get(reason, 0) for reason in REASONS}
    yield counter("dead_letters", "Records that could not be used.", dead, "reason")
    for name, meaning in _TALLIES.items():
        yield counter(name, meaning, now.tally[name] - start.tally[name])
    yield counter("missing_values", "Features without a usable value.", _growth("missing_values", now, start))
    held = list(now.unusable_fields.values())
    unusable = {holds: held.count(holds) for holds in (NULL, STRINGS)}
    yield gauge("unusable_fields", "Known fields that have stopped having usable values.", unusable, "holds")
    yield counter("out_of_order_events", "Events dated in the past.", _growth("out_of_order", now, start))
    yield gauge("events_waiting", "Events that wait with their features.", now.events_waiting)
    yield gauge("stubs_waiting", "Evicted events that wait without their features.", now.stubs_waiting)
    yield gauge("labels_waiting", "Labels whose event has not come.", now.labels_waiting)
    yield gauge("label_age_seconds", "How long the latest labels took, in event time.", now.label_age)


def _findings(now: Status) -> Metric:
    """Each kind is also there at 0, without a field, so that a query for it always has an answer."""
    lasting = Counter((each.kind, printable(each.field or "")) for each in now.findings if each.end is None)
    samples = {(kind, ""): 0 for monitor in MONITORS for kind in monitor.KINDS} | lasting
    return gauge("findings", "The monitors' findings that last.", samples, "kind", "field")


def _times(now: Status, start: Status) -> Iterator[Metric]:
    yield gauge("watermark_timestamp_seconds", "The event time that has been reached.", now.event_time)
    delays = now.delays
    quantiles = {percent / 100: delays.within(percent) for percent in (50, 90, 99)} if delays else None
    yield gauge("report_delay_seconds", "Within which this share of reports comes.", quantiles, "share")
    late_share = delays.late_share if delays else None
    yield gauge("late_report_share", "The share of reports that labels.wait is too short for.", late_share)
    late = [status.delays.late_reports if status.delays else 0 for status in (now, start)]
    yield counter("late_reports", "Reports seen to come after their event's wait.", late[0] - late[1])
    yield gauge(
        "label_sources_dried_up", "Sources whose pause is far longer than usual.", now.sources_dried_up
    )
    spans = {
        (source, bound): time
        for source, span in now.dissent.items()
        for bound, time in zip(("since", "until"), np.nan_to_num(span).tolist(), strict=True)
    }
    meaning = "A recent span in which the source's labels disagreed with the model far beyond chance."
    yield gauge("label_disagreement_timestamp_seconds", meaning, spans, "source", "bound")


def _model(now: Status, start: Status) -> Iterator[Metric]:
    yield gauge("history_entities", "Entities that the history holds.", now.entities)
    forgotten = None if now.entities is None else now.forgotten_entities - start.forgotten_entities
    yield counter("history_forgotten_entities", "Entities dropped under history.max_entities.", forgotten)
    yield gauge("model_version", "Lessons applied over the life of the model.", sum(now.lessons))
    lessons = {label: now.lessons[label] - start.lessons[label] for label in (0, 1)}
    yield counter("lessons", "Lessons applied.", lessons, "label")
    yield gauge("trainer_backlog_lessons", "Lessons that are not yet in force.", now.pending_lessons)
    yield gauge("undo_kept_lessons", "Lessons that are kept for undo.", now.kept_lessons)
    yield counter("drifts", "Changes of concept detected.", now.drifts - start.drifts)
    yield gauge("sampling_z", "The importance from which a lesson is always accepted.", now.z)
    yield gauge("blend_weight", "The blend's trust in each voter.", now.blend_weights, "voter")
    if costing := now.costing:
        offered, accepted = (_growth(f"costing.{name}", now, start) for name in ("offered", "accepted"))
        yield counter("costing_offered", "Labelled events offered to a member, estimated.", offered)
        yield counter("costing_accepted", "Those that a member accepts, in expectation.", accepted)
        yield gauge("costing_members", "Members of the ensemble.", len(costing.member_ages))
        ages = dict(enumerate(costing.member_ages))
        yield gauge("costing_member_age_lessons", "Lessons accepted; member 0 is the oldest.", ages, "member")
    if bmpm := now.bmpm:
        yield gauge("bmpm_alpha", "The worst-case share of positives caught.", bmpm.alpha)
        yield gauge("bmpm_beta", "The worst-case share of negatives let pass.", bmpm.beta)
        yield gauge("bmpm_solve_duration_seconds", "How long the last solve took.", bmpm.solve_seconds)
        yield counter("bmpm_solves", "Solves tried.", _growth("bmpm.solves", now, start))
        failures = _growth("bmpm.failures", now, start)
        yield counter("bmpm_failures", "Solves that found no hyperplane or fell short of beta0.", failures)


def _growth(figure: str, now: Status, start: Status) -> float | None:
    value: float | None = attrgetter(figure)(now)
    return None if value is None else value - attrgetter(figure)(start)
