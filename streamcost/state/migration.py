"""Brings an earlier checkpoint to the current format. The tables are changed in `store` and `waiting`."""

import math

import msgspec
import numpy as np

from streamcost.config.settings import FLAG, PASS
from streamcost.engine.labels.cohorts import Cohorts
from streamcost.engine.labels.delays import ReportDelays
from streamcost.engine.labels.horizons import Horizons
from streamcost.engine.labels.room import Room
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.ledger import Ledger
from streamcost.engine.ledger.outlook import Outlook
from streamcost.engine.steps import StepTimer
from streamcost.engine.undo.amendments import Amendment, Undo
from streamcost.engine.watermark import SAMPLE, RetentionClock, Watermark
from streamcost.model.saved import Snapshot
from streamcost.model.voters.window import Rows
from streamcost.state.amendments import AmendmentRecord


def upgraded(checkpoint: Snapshot, version: int) -> Snapshot:
    """A checkpoint's document of that format, taken through each later format in turn."""
    if version < 2:
        checkpoint["engine"] = _from_format_1(checkpoint["engine"])
    if version < 3:
        checkpoint = _from_format_2(checkpoint)
    return checkpoint


def _from_format_2(checkpoint: Snapshot) -> Snapshot:
    """Upgrade a checkpoint from format 2.

    Format 3 names its kind, keeps its task's parts together, and keeps the monitors apart from the engine.
    """
    engine = checkpoint["engine"]
    engine["counters"]["tally"] |= {"uncosted_events": 0, "dropped_events": 0}
    checkpoint["amendments"] = _amendments_known_to(engine["tutor"])
    checkpoint["monitors"] = _monitors(engine)
    ledger, budgets = engine.pop("ledger"), engine.pop("decider")
    ledger |= {name: _totals(ledger[name]) for name in ("live", "hindsight") if ledger[name]}
    counters, model, books = engine["counters"], engine.pop("model"), Books().snapshot()
    books["ledger"] |= ledger
    books["coverage"] |= engine.pop("coverage") | {
        name: counters[name] for name in ("blocked", "let_through")
    }
    task = {"model": upgraded_model(model), "trainer": engine.pop("tutor"), "books": {"0": books}}
    task |= {"training": task["trainer"], "learned": [], "jobs": []}
    task |= {"first_books": 0, "masks": [0, 0], "recalls": {"0": budgets.pop("RecallTarget", None)}}
    del engine["heartbeat"]
    sources = {"events": counters["events"], "first_time": math.nan, "unnamed_topic": "", "sources": {}}
    partitions = engine["group"]["partitions"].values() if "group" in engine else [engine["join"]]
    for partition in partitions:
        partition |= {"horizons": Horizons().snapshot(), "room": Room(seed=0).snapshot()}
        partition["outlook"], partition["cohorts"]["report_queues"] = Outlook(wait=1).snapshot(), []
        partition["watermark"] = Watermark(wait=0).snapshot() | partition["watermark"]
        partition["timer"]["time_of_labels"] = -math.inf
    engine |= {
        "kind": "worker" if "group" in engine else "backtest" if ledger["hindsight"] else "daemon",
        "task": task,
        "retention": RetentionClock().snapshot(),
        "sources": sources | {"pooled_delays": _delays(model["delays"])},
        "budgets": budgets,
        "steps": {
            "thin_until": 0,
            "start": engine.pop("step_start"),
            "end": engine.pop("step_end"),
            "events_before": counters["events"],
            "events_left": 1,
            "surprises": 0,
        },
    }
    return checkpoint


def _monitors(engine: Snapshot) -> Snapshot:
    """Takes the monitors' states out of an engine of format 2. One that format 1 lacked is left out."""
    checkup = engine.pop("checkup")
    if "lateness" in engine:
        engine["lateness"]["delays"] = _delays(engine["lateness"]["delays"])
    renamed = {"lateness": "lateness", "dissent": "label_anomalies", "reliance": "feature_usage"}
    return {new: engine.pop(old) for old, new in renamed.items() if old in engine} | {
        "values": {"known": checkup["values"]["known"], "usual_fields": checkup["usual_fields"]},
        "events": engine["counters"]["events"],
        "missing_values": {"count": checkup["missing_values"]},
        "typical_costs": {"importances": checkup["typical_stakes"]},
    }


def _delays(old: Snapshot) -> Snapshot:
    """Format 2 took each report to have been delivered when it was made."""
    reports = old["reports"][:, :4]
    return old | {"reports": np.column_stack([reports, reports[:, 0] + reports[:, 1]])}


def upgraded_model(model: Snapshot) -> Snapshot:
    """Upgrade a model of format 2, such as a copy that is kept for undo.

    It held the reports' delays, its blend did not name its voters, and it never took labels to be scarce.
    """
    if "delays" not in model:
        return model
    (began, delays), encoder = model["delays"]["reports"].T[:2], model["encoder"]
    return model | {
        "reported_span": [model["delays"]["first_arrival"], float((began + delays).max(initial=-math.inf))],
        "blend": model["blend"] | {"voters": list(model["voters"])},
        "label_delay": 0.0,
        "scarcity": {"began": math.inf, "holds": False},
        "encoder": encoder | {"vocabulary": encoder["vocabulary"] | {"is_cautious": False}},
    }


def _totals(old: Snapshot) -> Snapshot:
    """Convert a ledger's totals from format 2.

    Format 2 summed the costs of passing and of flagging, and what other actions cost over a flag.
    """
    sums, surcharges, by_action = old.pop("sums"), old.pop("surcharges"), old.pop("always_surcharges")
    to_pass, to_flag = sums[:, :, 2], sums[:, :, 3]
    leading = to_flag.sum(axis=1)
    return old | {
        "counts": sums[:, :, :2].copy(),
        "spent": to_pass[:, 0] + to_flag[:, 1] + surcharges,
        "always": np.vstack([to_pass.sum(axis=1), leading + by_action[1:], leading]),
    }


def _amendments_known_to(trainer: bytes | None) -> list[AmendmentRecord]:
    """The records of the amendments that a trainer of format 2 knew.

    Format 2 kept the recent amendments and the last one's number, but no single daemon's erasures.
    """
    state, records = msgspec.msgpack.decode(trainer) if trainer else {}, list[AmendmentRecord]()
    for _, each in msgspec.convert(state.get("amendments", []), list[tuple[float, Amendment]]):
        undo = each if isinstance(each, Undo) else None
        records.append(
            AmendmentRecord(
                each.number, len(records) + 1, "undo" if undo else "forget", None, each.ends, undo
            )
        )
    if not records and state.get("amended"):
        records.append(AmendmentRecord(state["amended"], 1, None))
    return records


def _from_format_1(engine: Snapshot) -> Snapshot:
    """Upgrade an engine's snapshot from format 1.

    What format 1 did not know starts afresh. No snapshot depends on the settings that are given here.
    """
    engine |= {"step_start": 0, "heartbeat": {}, "tutor": None}
    engine["checkup"]["values"] = {"known": {}}
    engine["journal"] = {"lost_until": -math.inf}
    engine["history"] = {"events": 0, "forgotten": 0, "entities": 0, "sums": []}
    engine["model"] |= {"delays": ReportDelays(max_delay=0).snapshot(), "drifted_at": 0}
    engine["model"]["watch"]["foreseen"] = np.zeros((2, 2))
    if trees := engine["model"]["voters"].get("trees"):
        trees["window"] = _window(trees.pop("windows"), int(engine["model"]["balance"]["lessons"].sum()))
    if "group" in engine:
        engine["group"]["partitions"] = {
            number: _partition(lane)
            | {
                "log_offset": lane.get("log_offset", 0),
                "budgets": {"PeriodBudget": lane["budget"]},
                "answers_from": None,
            }
            for number, lane in engine["group"].pop("lanes").items()
        }
    joined = engine["join"]
    engine["counters"] |= {
        "tally": joined.pop("tally") | {"misdated_events": 0, "undone_labels": 0, "skipped": 0},
        "label_age": joined.pop("label_age"),
        "out_of_order": joined["clock"]["out_of_order"],
    }
    counters = engine["counters"]
    counters["actions"] = {PASS: counters["events"] - counters["flags"], FLAG: counters["flags"]}
    counters |= {"rules": {}, "blocked": 0, "let_through": 0, "unmeasured": 0}
    ledger = Ledger().snapshot()
    ledger["policies"], sums = engine["ledger"]["policies"], engine["ledger"]["sums"]
    ledger["live"] |= {"sums": sums, "surcharges": 0.0, "always_surcharges": np.zeros((0, len(sums)))}
    engine |= {"ledger": ledger, "join": _partition(joined)}
    return engine


def _window(windows: list[list[Rows]], lessons: int) -> Snapshot:
    """Convert the trees' window from format 1.

    Format 1 did not number the trees' lessons, so those of each class are spread evenly.
    """
    marks = []
    for blocks in windows:
        sizes = [len(block) for block in blocks]
        whole = np.column_stack([np.linspace(0, lessons - 1, sum(sizes)).round(), np.ones(sum(sizes))])
        marks.append(np.split(whole, np.cumsum(sizes)[:-1]) if blocks else [])
    return {"rows": windows, "marks": marks, "lessons": lessons}


def _partition(state: Snapshot) -> Snapshot:
    clock = state.pop("clock")
    known = {name: clock[name] for name in ("now", "latest") if name in clock}
    return state | {
        "watermark": Watermark(wait=0).snapshot() | known | {"recent": clock.get("recent", [])[-SAMPLE:]},
        "timer": StepTimer(wait=0).snapshot(),
        "cohorts": Cohorts(seed=0).snapshot(),
        "in_step": False,
        "has_report": False,
        "arrival": None,
        "checked_before": 0,
        "amended": 0,
    }
