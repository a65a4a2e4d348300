"""Prints the dashboard: python deploy/grafana/build.py > deploy/grafana/streamcost.json

Workers share out the stream, so what they count of it is summed. They each hold the same model, so what
they say of that is not.
"""

from grafana_foundation_sdk.builders.dashboard import Dashboard, DatasourceVariable, QueryVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, VariableOption, VariableRefresh
from panels import SOURCE, chart, number
from queries import (
    OWN,
    caught,
    flag_rate,
    if_known,
    if_misses_are_seen,
    ledger,
    margin,
    quantiles,
    rate,
    saved,
    savings,
)

MISSED = 'outcome="false_negative"'
GAIN_IS_GOOD = ("red", (0, "green"))
SHARE = "percentunit"


def money():
    ours_and_theirs = 'kind=~"own|baseline"'
    coverage = "sum{0} (streamcost_coverage_labelled_events) / (sum{0} (streamcost_coverage_events) > 0)"
    yield number(
        "Saved",
        "Against the cheapest fixed answer, over the life of the running workers' states.",
        if_known(saved(OWN)),
        colors=GAIN_IS_GOOD,
    ).no_value("unknown")
    yield number(
        "Give or take",
        "Where events are blocked, the money saved is estimated. This is its 95% margin.",
        if_known(margin("estimated_saved")),
    ).no_value("unknown")
    yield number(
        "Saved in this time range",
        "By the labels that came in this range. Prometheus estimates its ends.",
        if_known(saved(OWN, "$__range")),
        colors=GAIN_IS_GOOD,
    ).no_value("unknown")
    yield number(
        "Savings",
        "The share of the cost that was saved.",
        if_known(if_misses_are_seen(savings(OWN))),
        SHARE,
        GAIN_IS_GOOD,
    ).no_value("unknown")
    yield number(
        "Recall",
        "The share of labelled positives flagged.",
        if_misses_are_seen(caught("false_negative")),
        SHARE,
    ).no_value("unknown")
    yield number("Precision", "The share of labelled flags that were right.", caught("false_positive"), SHARE)
    yield chart(
        "Saved, with its 95% interval",
        "The three lines are one while nothing blocks. Empty if events are blocked and none is let through.",
        {
            bound: if_known(f"{saved(OWN)} {sign} on () {margin('estimated_saved')}" if sign else saved(OWN))
            for bound, sign in (("at most", "+"), ("saved", ""), ("at least", "-"))
        },
    )
    yield chart(
        "Beside the ledger",
        "Estimates for events that wait or that somebody else blocked, and how earlier estimates fared.",
        {
            "expected of waiting events": 'sum(streamcost_expected_saved{bound="value"})',
            "its margin": margin("expected_saved"),
            "earlier events, {{figure}}": "sum by (figure) (streamcost_earlier_expected_saved)",
            "on events blocked elsewhere": 'sum(streamcost_blocked_elsewhere_saved{bound="value"})',
            "backtest": "max(streamcost_backtest_saved)",
        },
    )
    yield chart(
        "Saved by each action",
        "Against passing the events that got it.",
        {"{{action}}": 'sum by (action) (streamcost_action_saved{action!="pass"})'},
    )
    yield chart(
        "Saved by each rule",
        "Against what the model would have done. Below 0 by more than its margin, a rule loses money.",
        {
            "{{rule}}": 'sum by (rule) (streamcost_rule_saved{bound="value"})',
            "{{rule}}, margin": margin("rule_saved", "rule"),
        },
    )
    yield chart(
        "Spent",
        "What each policy would have cost on the same labels. Lower is better.",
        {
            "{{policy}}": ledger("spent", ours_and_theirs),
            "fixed answer: {{flag}}": ledger("reference", OWN, by="flag"),
        },
    )
    yield chart(
        "Saved in the hour before",
        "Below 0, never or always flagging would have been cheaper.",
        {"{{policy}}": saved(ours_and_theirs, "1h")},
    )
    yield chart(
        "Label coverage",
        "If passed events get far fewer labels than flags, recall and savings are unknown without audits.",
        {"all": coverage.format(""), "{{decision}}": coverage.format(" by (decision)")},
        SHARE,
    )


def stream():
    yield number(
        "Workers ready",
        "The share of workers that answer and can read and write.",
        "sum(streamcost_ready or 0 * up) / count(up)",
        SHARE,
        ("red", (1, "green")),
    ).no_value("none")
    yield number("Events a second", "Scored by all workers.", rate("events_total"))
    yield number(
        "Lag",
        "Kafka records not yet read.",
        "sum(streamcost_lag_records)",
        colors=("green", (1_000, "orange"), (100_000, "red")),
    )
    yield number("Flag rate", "Needs no labels.", flag_rate(), SHARE)
    yield number(
        "Dead letters",
        "In this time range.",
        "round(sum(increase(streamcost_dead_letters_total[$__range])))",
        colors=("green", (1, "orange")),
    )
    yield number(
        "Checkpoint age",
        "Of the worker with the oldest. A crash repeats this much work.",
        "max(time() - streamcost_checkpoint_timestamp_seconds)",
        "s",
        ("green", (300, "red")),
    )
    yield chart(
        "Events a second by worker",
        "Stacked: the top line is the whole stream.",
        {"{{instance}}": rate("events_total", "instance")},
        stacked=True,
    )
    yield chart(
        "Lag by partition",
        "Kafka records not yet read.",
        {"{{topic}}[{{partition}}]": "sum by (topic, partition) (streamcost_lag_records)"},
    )
    yield chart(
        "Latency",
        "From a record's Kafka timestamp to the end of its work.",
        quantiles("latency_seconds", 0.5, 0.99),
        "s",
    )
    yield chart(
        "Flag rate over time",
        "A jump often means that a field changed.",
        {"flags": flag_rate(), "asks": f"{rate('asks_total')} / ({rate('events_total')} > 0)"},
        SHARE,
    )
    yield chart(
        "Actions a second",
        "Those let through to measure a block are among the passed.",
        {"{{action}}": rate("actions_total", "action"), "let through": rate("let_through_total")},
    )
    yield chart(
        "Predicted probability",
        "Quantiles of the scores. They move before any label can tell.",
        quantiles("probability", 0.5, 0.9, 0.99),
        SHARE,
    )
    findings = "max by (kind, field) (streamcost_findings)"
    yield chart(
        "Findings",
        "What the monitors find wrong, by kind and field, for as long as it lasts. The log has the details.",
        {"{{kind}} {{field}}": f"{findings} > 0 or sum({findings}) == 0"},
    )
    yield chart(
        "Faults a second",
        "Dead letters by reason, and features without a usable value.",
        {
            "{{reason}}": f"{rate('dead_letters_total', 'reason')} > 0",
            "missing values": rate("missing_values_total"),
        },
    )
    kinds = ("early", "duplicate", "reversed", "unmatched")
    yield chart(
        "Labels a second",
        "Unmatched labels found no waiting event: their ids differ, or labels.wait is too short.",
        {"all": rate("labels_total")} | {kind: rate(f"{kind}_labels_total") for kind in kinds},
    )
    yield chart(
        "Waiting",
        "Events within labels.wait, and labels that came before their event.",
        {"events": "sum(streamcost_events_waiting)", "labels": "sum(streamcost_labels_waiting)"},
    )
    yield chart(
        "Label age",
        "How long the latest labels took, in event time. Empty while labels come on their events.",
        {"{{instance}}": "streamcost_label_age_seconds"},
        "s",
    )
    yield chart(
        "Delays of reports",
        "Within which each share of the reports comes, as learned. Empty until one has come.",
        {"{{share}}": "max by (share) (streamcost_report_delay_seconds)"},
        "s",
    )
    yield chart(
        "Reports after the wait",
        "The share that labels.wait is too short for. Their events count as negatives, or not at all.",
        {"too late": "avg(streamcost_late_report_share)"},
        SHARE,
    )
    yield chart(
        "Sources dried up",
        "Sources of reports whose pause is far longer than usual. Meanwhile no wait ends.",
        {"sources": "max(streamcost_label_sources_dried_up)"},
    )
    yield chart(
        "Disorder in time",
        "Events a second that are dated before the one ahead of them, or far ahead of the stream.",
        {"out of order": rate("out_of_order_events_total"), "far ahead": rate("misdated_events_total")},
    )
    yield chart(
        "Watermark behind the clock",
        "Waits end by the watermark. If this grows, events have stopped, are delayed, or are wrongly dated.",
        {"{{instance}}": "time() - streamcost_watermark_timestamp_seconds"},
        "s",
    )
    yield chart(
        "POST /score",
        "The time to answer. Empty while nobody asks.",
        quantiles("score_duration_seconds", 0.5, 0.99),
        "s",
    )
    yield chart(
        "CPU",
        "In cores. A worker or a trainer that stays near 1 cannot go faster.",
        {
            "{{instance}}": "rate(process_cpu_seconds_total[$__rate_interval])",
            "trainer {{instance}}": "rate(streamcost_trainer_process_cpu_seconds_total[$__rate_interval])",
            "waiting for it {{instance}}": "rate(streamcost_trainer_wait_seconds_total[$__rate_interval])",
        },
    )
    yield chart(
        "Memory and state",
        "Both level off once the first waits end.",
        {
            "memory {{instance}}": "process_resident_memory_bytes",
            "trainer {{instance}}": "streamcost_trainer_process_resident_memory_bytes",
            "state {{instance}}": "streamcost_checkpoint_size_bytes",
        },
        "bytes",
    )


def model():
    yield chart(
        "Savings of each voter",
        "Had it decided alone, without a budget, over the life of the state.",
        {"{{policy}}": savings('kind="voter"')},
        SHARE,
    )
    yield chart(
        "Blend weights",
        "How far the blend trusts each voter.",
        {"{{voter}}": "avg by (voter) (streamcost_blend_weight)"},
    )
    yield chart(
        "Recall and precision in the hour before",
        "By the labels that came in that hour.",
        {"recall": caught("false_negative", "1h"), "precision": caught("false_positive", "1h")},
        SHARE,
    )
    yield chart(
        "Model version",
        "Lessons applied. Workers on the same line hold the same model.",
        {"{{instance}}": "streamcost_model_version"},
    )
    yield chart(
        "Drifts in the hour before",
        "Changes of concept that the model detected.",
        {"drifts": "round(max(increase(streamcost_drifts_total[1h])))"},
    )
    yield chart(
        "Review budget",
        "The saving that earns a flag, and what refused flags would have saved. Empty without a budget.",
        {
            "threshold of {{action}}": "max by (action) (streamcost_action_threshold)",
            "forgone in the hour before": "sum(increase(streamcost_budget_forgone_total[1h]))",
        },
    )
    yield chart(
        "Acceptance rate",
        "The share of labelled events that a costing member learns from.",
        {"accepted": f"{rate('costing_accepted_total')} / ({rate('costing_offered_total')} > 0)"},
        SHARE,
    )
    yield chart(
        "Z", "The importance from which a lesson is always accepted.", {"Z": "avg(streamcost_sampling_z)"}
    )
    yield chart(
        "Members' ages",
        "In accepted lessons. Member 0 is the oldest, and the next to retire.",
        {"member {{member}}": "max by (member) (streamcost_costing_member_age_lessons)"},
    )
    yield chart(
        "BMPM bounds",
        "The worst-case shares of positives caught (alpha) and of negatives let pass (beta).",
        {name: f"avg(streamcost_bmpm_{name})" for name in ("alpha", "beta")},
        SHARE,
    )
    yield chart(
        "BMPM solves in the hour before",
        "A failure found no hyperplane, or fell short of bmpm.beta0.",
        {name: f"round(max(increase(streamcost_bmpm_{name}_total[1h])))" for name in ("solves", "failures")},
    )
    yield chart(
        "BMPM solve time",
        "Of the last solve. Scoring waits for it.",
        {"slowest worker": "max(streamcost_bmpm_solve_duration_seconds)"},
        "s",
    )


def documents():
    def of_tags(figure, matchers="", by="tag"):
        return f"sum by ({by}) (streamcost_tag_{figure}{{{matchers}}})"

    def of_classes(figure):
        return f"sum by (class) (streamcost_class_{figure})"

    cheapest = f"min by (tag) ({of_tags('reference', by='tag, flag')})"
    hits, positives = (of_tags("events", f'outcome=~"true_positive{o}"') for o in ("", "|false_negative"))
    yield chart(
        "Saved on each tag",
        "Against the cheaper of never and always flagging it.",
        {"{{tag}}": f"{cheapest} - {of_tags('spent')}"},
    )
    yield chart(
        "Recall of each tag",
        "The share of its labelled positives that were flagged.",
        {"{{tag}}": f"{hits} / ({positives} > 0) and {of_tags('events', MISSED)}"},
        SHARE,
    )
    yield chart(
        "Dearest classes",
        "What the decisions on the events of each class have cost.",
        {"{{class}}": f"topk(10, {of_classes('spent')} > 0)"},
    )
    yield chart(
        "Hardest classes",
        "The share of each one's labelled events that were given their own class.",
        {"{{class}}": f"bottomk(10, {of_classes('right')} / ({of_classes('events')} > 0))"},
        SHARE,
    )


def variable(name, label, among):
    return (
        QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({among}, {name})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def build():
    workers = variable("instance", "Workers", 'streamcost_build_info{job="$job"}').multi(True)
    board = (
        Dashboard("streamcost")
        .uid("streamcost")
        .description("Is it saving money, is it keeping up, and what is the model doing?")
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("job", "Stream", "streamcost_build_info"))
        .with_variable(
            workers.include_all(True).all_value(".+").current(VariableOption(True, "All", "$__all"))
        )
    )
    for title, panels in (("Money", money()), ("Stream health", stream()), ("Model", model())):
        board.with_row(Row(title))
        for panel in panels:
            board.with_panel(panel)
    only_for_some = Row("Tags and classes").collapsed(True)
    for panel in documents():
        only_for_some.with_panel(panel)
    built = board.with_row(only_for_some).build()
    for place, panel in enumerate([*built.panels, *built.panels[-1].panels], 1):
        panel.id_val = place
    return built


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build()))
