"""Each alert through `promtool test rules`: one thing goes wrong on a healthy stream, and only it fires."""

import re

import pytest
import yaml

from tests.support.operations import DEPLOY, ROOT, output_of

RULES = DEPLOY / "prometheus/alerts.yml"
OURS, THEIRS = 'policy="streamcost", kind="own"', 'policy="rules", kind="baseline"'
HOUR = 60
END = 30 * HOUR
GONE = "stale"
INTERNAL_ERRORS = 'dead_letters_total{reason="internal_error"}'


def rising(step, *changes):
    """A series that grows by `step` a minute, and from each (minute, step) on by that."""
    values, steps = [0], dict(changes)
    for minute in range(END):
        step = steps.get(minute, step)
        values.append(values[-1] + step)
    return values


def level(value, *changes):
    levels = dict(changes)
    return [value := levels.get(minute, value) for minute in range(END + 1)]


def crash_loop(up, down):
    """The scrapes of a process that lives for `up` minutes at a time, from the tenth minute on."""
    return [int(minute < 10 or (minute - 10) % (up + down) >= down) for minute in range(END + 1)]


def reset_at(minute, values):
    return values[:minute] + [value - values[minute] for value in values[minute:]]


LEDGER = {
    f"ledger_spent{{{OURS}}}": rising(40),
    f"ledger_spent{{{THEIRS}}}": rising(70),
    **{
        name: rising(step)
        for policy in (OURS, THEIRS)
        for name, step in {
            f'ledger_reference{{{policy}, flag="never"}}': 100,
            f'ledger_reference{{{policy}, flag="always"}}': 500,
            f'ledger_events{{{policy}, outcome="true_positive"}}': 1,
            f'ledger_events{{{policy}, outcome="true_negative"}}': 99,
        }.items()
    },
}
HEALTHY = LEDGER | {
    **dict.fromkeys(
        ("up", "build_info", "alive", "ready", "coverage_labelled_events", "ledger_known"), level(1)
    ),
    **{f'estimated_saved{{bound="{bound}"}}': rising(60) for bound in ("value", "high")},
    "lag_records": level(20),
    "checkpoint_timestamp_seconds": rising(60),
    "records_total": rising(200),
    "events_total": rising(100),
    "labels_total": rising(100),
    "flags_total": rising(5),
    'dead_letters_total{reason="bad_cost"}': rising(0.01),
    INTERNAL_ERRORS: level(0),
    "process_start_time_seconds": level(-86_400),
    "trainer_up": level(1),
    "trainer_restarts_total": level(0),
    "trainer_wait_seconds_total": rising(1),
    "labels_waiting": level(500),
    "dropped_events_total": level(0),
    "unmatched_labels_total": rising(1),
    "label_sources_dried_up": level(0),
    "late_report_share": level(0.01),
    "late_reports_total": rising(0.1),
    "misdated_events_total": rising(0.01),
    "skipped_total": rising(10),
    'unusable_fields{holds="null"}': level(0),
    "bmpm_solves_total": rising(1),
    "bmpm_failures_total": rising(0.1),
}
IDLE = {name: rising(0) for name in HEALTHY if "_total" in name or "ledger" in name} | {
    "lag_records": level(0)
}
VANISHED = {name: [*values[:10], GONE] for name, values in HEALTHY.items()}
DISAGREEMENT = {
    f'label_disagreement_timestamp_seconds{{source="reviews", bound="{bound}"}}': level(time)
    for bound, time in (("since", 1_767_225_600), ("until", 1_767_312_000))
}

# What differs from a healthy worker, the minute at which to look, and the alert that fires then.
CASES = {
    "healthy": ({}, 27 * HOUR, None),
    "idle": (IDLE, 27 * HOUR, None),
    "scrapes fail": (VANISHED | {"up": level(1, (10, 0))}, 15, "Down"),
    "discovery finds no worker": (VANISHED, 15, "Down"),
    "a quick restart": ({"up": level(1, (10, 0), (11, 1))}, 11, None),
    "discovery has found no worker for hours": (VANISHED, 5 * HOUR, "Down"),
    "a crash loop": ({"up": crash_loop(up=1, down=2)}, 20, "Restarting"),
    "a slow crash loop": ({"up": crash_loop(up=6, down=1)}, 30, "Restarting"),
    "restarts between scrapes": (
        {"process_start_time_seconds": level(0, (10, 590), (14, 830), (18, 1_070))},
        18,
        "Restarting",
    ),
    "a rollout and its rollback": ({"process_start_time_seconds": level(0, (10, 590), (14, 830))}, 18, None),
    "the first internal error": ({INTERNAL_ERRORS: level(0, (10, 1))}, 10, "InternalError"),
    "one before the first scrape": ({INTERNAL_ERRORS: level(1)}, 1, "InternalError"),
    "one more, hours later": ({INTERNAL_ERRORS: level(1, (170, 2))}, 3 * HOUR, "InternalError"),
    "one more, straight after a restart": (
        {INTERNAL_ERRORS: level(1), "process_start_time_seconds": level(0, (170, 170 * 60))},
        3 * HOUR,
        "InternalError",
    ),
    "an internal error of hours ago": ({INTERNAL_ERRORS: level(0, (10, 1))}, 3 * HOUR, None),
    "Kafka is away": ({"ready": level(1, (10, 0))}, 16, "Stalled"),
    "records wait and none is read": ({"records_total": rising(200, (10, 0))}, 18, "Stalled"),
    "lag grows": ({"lag_records": rising(500)}, 25, "LagGrowing"),
    "a backlog shrinks": ({"lag_records": [1e6 + lag for lag in rising(-500)]}, 25, None),
    "the trainer is replaced": ({"trainer_restarts_total": level(0, (10, 1))}, 11, "TrainerDied"),
    "it was, hours ago": ({"trainer_restarts_total": level(0, (10, 1))}, 3 * HOUR, None),
    "no trainer gets going": ({"trainer_up": level(1, (10, 0))}, 13, "TrainerDied"),
    "the trainer holds the stream up": ({"trainer_wait_seconds_total": rising(30)}, 20, "TrainerBehind"),
    "checkpoints stop": ({"checkpoint_timestamp_seconds": rising(60, (10, 0))}, 22, "CheckpointOld"),
    "no checkpoint ever": ({"checkpoint_timestamp_seconds": [GONE]}, 10, "CheckpointOld"),
    "dead letters": ({'dead_letters_total{reason="bad_cost"}': rising(2)}, 10, "DeadLetters"),
    "dearer than the rules": ({f"ledger_spent{{{OURS}}}": rising(80)}, 2 * HOUR, "SavingLessThanBaseline"),
    "dearer than never flagging": (
        {f"ledger_spent{{{OURS}}}": rising(110), f"ledger_spent{{{THEIRS}}}": rising(200)},
        2 * HOUR,
        "SavingLessThanBaseline",
    ),
    "dearer than the rules, but within the estimate's margin": (
        {f"ledger_spent{{{OURS}}}": rising(80), 'estimated_saved{bound="high"}': rising(75)},
        2 * HOUR,
        None,
    ),
    "dearer, but one worker cannot know": (
        {f"ledger_spent{{{OURS}}}": rising(80), "ledger_known": level(0)},
        2 * HOUR,
        None,
    ),
    "too few positives to tell": (
        {
            f"ledger_spent{{{OURS}}}": rising(80),
            f'ledger_events{{{OURS}, outcome="true_positive"}}': rising(0.1),
        },
        2 * HOUR,
        None,
    ),
    "flags surge": ({"flags_total": rising(5, (3 * HOUR, 50))}, 4 * HOUR, "FlagRateUnusual"),
    "flags stop": ({"flags_total": rising(5, (3 * HOUR, 0))}, 4 * HOUR + 15, "FlagRateUnusual"),
    "traffic surges": (
        {"flags_total": rising(5, (3 * HOUR, 50)), "events_total": rising(100, (3 * HOUR, 1_000))},
        4 * HOUR,
        None,
    ),
    "labels stop": (
        {"labels_total": rising(100, (30, 0)), "unmatched_labels_total": rising(0)},
        27 * HOUR,
        "LabelsDriedUp",
    ),
    "the first label is not due yet": (
        {
            "labels_total": rising(0),
            "unmatched_labels_total": rising(0),
            "coverage_labelled_events": level(0),
        },
        3 * HOUR,
        None,
    ),
    "reports dry up": ({"label_sources_dried_up": level(0, (10, 1))}, 22, "ReportsDriedUp"),
    "a quarter of the reports are late": ({"late_report_share": level(0.25)}, 3 * HOUR, "WaitTooShort"),
    "one report in four is late": (
        {"late_report_share": level(0.25), "late_reports_total": level(0, (5, 1))},
        3 * HOUR,
        None,
    ),
    "labels meet no event": ({"unmatched_labels_total": rising(30)}, 2 * HOUR, "LabelsUnmatched"),
    "labels have wrong ids": ({"labels_waiting": rising(100)}, 40, "LabelsWaiting"),
    "their ids go wrong on the second day": (
        {"labels_waiting": rising(0, (24 * HOUR, 100))},
        28 * HOUR,
        "LabelsWaiting",
    ),
    "a few reports a day have wrong ids": (
        {"labels_waiting": rising(0.01), "labels_total": rising(0.01), "unmatched_labels_total": rising(0)},
        24 * HOUR,
        "LabelsWaiting",
    ),
    "labels are ahead of their events for a while": (
        {"labels_waiting": level(0, (20, 3_000), (45, 0))},
        40,
        None,
    ),
    "events are evicted": ({"dropped_events_total": level(0, (10, 3))}, 12, "EventsEvicted"),
    "a producer's clock is wrong": ({"misdated_events_total": rising(0, (10, 50))}, 20, "EventsMisdated"),
    "a field turns null": ({'unusable_fields{holds="null"}': level(0, (10, 1))}, 27, "FieldUnusable"),
    "a field is null for a moment": ({'unusable_fields{holds="null"}': level(0, (10, 1), (15, 0))}, 27, None),
    "a unit changes": (
        {'findings{kind="unit_changed", field="amount"}': level(0, (10, 1))},
        17,
        "InputChanged",
    ),
    "only 1s come": ({'findings{kind="only_positives"}': level(0, (10, 1))}, 17, "MoneyUnknown"),
    "the scores shift": ({'findings{kind="scores_shifted"}': level(0, (10, 1))}, 17, "InputChanged"),
    "the scores shift for a moment": (
        {'findings{kind="scores_shifted"}': level(0, (10, 1), (13, 0))},
        17,
        None,
    ),
    "a finding is about the config": ({'findings{kind="unused_costs"}': level(1)}, 17, None),
    "all is skipped": ({"events_total": rising(0), "flags_total": rising(0)}, 30, "EverythingSkipped"),
    "labels disagree": (DISAGREEMENT, 5, "LabelsDisagree"),
    "a reload fails": ({"config_last_reload_successful": level(1, (10, 0))}, 17, "ReloadFailed"),
    "a case waits for over a day": ({"desk_oldest_case_seconds": level(0, (10, 90_000))}, 27, "QueueOld"),
    "the queue is worked off": ({"desk_oldest_case_seconds": level(90_000, (10, 600))}, 27, None),
    "the desk loses Kafka": ({"desk_connected": level(1, (10, 0))}, 16, "DeskCutOff"),
    "every solve fails": ({"bmpm_failures_total": rising(1)}, 30, "BmpmUnsolved"),
}


def series_of(instance, metrics):
    for name, values in metrics.items():
        metric, _, labels = name.removesuffix("}").partition("{")
        prefix = "" if metric in ("up", "process_start_time_seconds") else "streamcost_"
        series = f'{prefix}{metric}{{job="streamcost", instance="{instance}", {labels}}}'
        yield {"series": series, "values": " ".join(map(str, values))}


def check_firing(folder, workers, minute, alert):
    test = {
        "interval": "1m",
        "input_series": [series for worker in workers.items() for series in series_of(*worker)],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname, job) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": [
                    {"labels": f'{{alertname="Streamcost{alert}", job="streamcost"}}', "value": 1}
                ]
                if alert
                else [],
            }
        ],
    }
    run_rule_test(folder, test, "1m" if minute <= HOUR else "15m")


def run_rule_test(folder, test, every="1m"):
    file = folder / "test.yml"
    file.write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": every, "tests": [test]})
    )
    output_of("promtool", "test", "rules", file)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_one_worker(case, tmp_path):
    changes, minute, alert = CASES[case]
    check_firing(tmp_path, {"a": HEALTHY | changes}, minute, alert)


def test_the_alert_of_labels_that_disagree_names_their_span(tmp_path):
    summary = (
        "streamcost: labels from reviews disagree with the model far beyond chance, "
        "from 2026-01-01 00:00:00 +0000 UTC to 2026-01-02 00:00:00 +0000 UTC"
    )
    labels = {"job": "streamcost", "source": "reviews", "severity": "warning"}
    expected = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
    test = {
        "input_series": list(series_of("a", DISAGREEMENT)),
        "alert_rule_test": [
            {"eval_time": "5m", "alertname": "StreamcostLabelsDisagree", "exp_alerts": expected}
        ],
    }
    run_rule_test(tmp_path, test)


def test_money_is_judged_for_the_group_and_not_for_each_worker(tmp_path):
    unlucky = HEALTHY | {f"ledger_spent{{{OURS}}}": rising(80)}
    check_firing(tmp_path, {"a": HEALTHY, "b": unlucky}, 2 * HOUR, None)


def test_a_ledger_that_was_lost_is_not_taken_for_a_loss(tmp_path):
    # With a long and better past gone, the two workers' changes add up to a deficit.
    past = {name: [value + 3_000 * values[1] for value in values] for name, values in LEDGER.items()}
    past[f"ledger_spent{{{OURS}}}"] = LEDGER[f"ledger_spent{{{OURS}}}"]
    lost = {name: reset_at(30, values) for name, values in past.items()}
    busy = {name: [30 * value for value in values] for name, values in LEDGER.items()}
    check_firing(tmp_path, {"a": HEALTHY | busy, "b": HEALTHY | lost}, 3 * HOUR, None)


@pytest.mark.parametrize(("spent", "alert"), [(40, None), (80, "SavingLessThanBaseline")])
def test_a_ledger_that_was_taken_over_neither_fakes_nor_hides_a_loss(spent, alert, tmp_path):
    # Its past is the opposite of the present, and far larger.
    past = LEDGER | {f"ledger_spent{{{OURS}}}": rising(120 - spent)}
    taken_over = {
        name.replace("}", ', ledger="b"}'): ["_"] * 30 + level(3_000 * values[1])
        for name, values in past.items()
    }
    present = HEALTHY | {f"ledger_spent{{{OURS}}}": rising(spent)}
    check_firing(tmp_path, {"a": present | taken_over}, 2 * HOUR, alert)


def test_a_worker_that_was_scaled_away_is_not_down(tmp_path):
    check_firing(tmp_path, {"a": HEALTHY, "b": VANISHED}, 20, None)


@pytest.mark.parametrize(
    ("others", "day", "missed"),
    [(True, 6, ["streamcost"]), (True, 8, []), (False, 6, ["streamcost"]), (False, 40, [""])],
)
def test_a_job_that_vanished_is_missed_for_a_week_and_the_last_for_good(others, day, missed, tmp_path):
    series = list(series_of("a", {"up": [1, GONE], "build_info": [1, GONE]}))
    if others:
        series.append({"series": 'up{job="streamcost-other"}', "values": "1x200"})
    firing = 'count by (job) (ALERTS{alertname="StreamcostDown", alertstate="firing"})'
    expected = [{"labels": f'{{job="{job}"}}' if job else "{}", "value": 1} for job in missed]
    checks = [{"expr": firing, "eval_time": f"{day}d", "exp_samples": expected}]
    run_rule_test(tmp_path, {"interval": "6h", "input_series": series, "promql_expr_test": checks}, "6h")


def test_every_alert_has_a_case_and_a_line_in_the_docs():
    alerts = set(re.findall(r"alert: Streamcost(\w+)", RULES.read_text()))
    assert alerts == {alert for *_, alert in CASES.values() if alert}
    assert alerts == set(re.findall(r"^\| `Streamcost(\w+)`", (ROOT / "docs/running.md").read_text(), re.M))
