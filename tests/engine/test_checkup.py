"""Nothing fails quietly. `live` has the warnings of a daemon, which never comes to the end of its input."""

import base64

import pytest

from tests.support.operations import config_with, served
from tests.support.records import FLAT_COSTS, in_kafka, replayed
from tests.support.streams import PAYMENT_COSTS, Driver, payments, unlabelled

FROZEN = "\n[model]\nlearn = false\n"
"""Learning takes time, and changes no warning."""
EVENTS = payments(260)
BARE = list(map(unlabelled, EVENTS))
REPORTS = '[labels]\nsilence = "negative"\n[[labels.sources]]\ntopic = "reports"\nvalue = 1\n'


def live(config, records):
    with Driver(config + FROZEN) as driver:
        driver.send(records)
    return driver.warnings


def test_a_config_that_fits_draws_no_warning():
    config = '[fields]\nbig = "amount > 90"\n[event]\nwhere = "amount > 20"\nprivate = ["country"]\n'
    assert live(config + PAYMENT_COSTS, EVENTS) == []


def test_every_name_that_no_record_has_is_reported_with_the_nearest():
    config = """
    [fields]
    twice = "2 * amont"
    [event]
    id = "ids"
    time = ["times", "clock"]
    label = "labels"
    label_time = "Time_"
    outcome = ["noises"]
    ignore = ["risks"]
    where = "amount > 0 or amounts > 0"
    [costs]
    false_negative = "amount * rate.get(county, 1)"
    false_positive = 5
    tables.rate = { FR = 2 }
    [baselines]
    old = "riks"
    [output]
    copy = ["@key"]
    """
    assert set(live(config, EVENTS)) == {
        "fields.twice: no event has 'amont'; did you mean 'amount'?",
        "event.id: no event has 'ids'; did you mean 'id'?",
        "event.time: no event has 'times'; did you mean 'time'?",
        "event.time: no event has 'clock'",
        "event.label: no record has 'labels'; did you mean 'label'?",
        "event.label_time: no record has 'Time_'; did you mean 'time'?",
        "event.outcome: no record has 'noises'; did you mean 'noise'?",
        "event.ignore: no event has 'risks'; did you mean 'risk'?",
        "event.where: no event has 'amounts'; did you mean 'amount'?",
        "costs.false_negative: no event has 'county'; did you mean 'country'?",
        "baselines.old: some events have no field 'riks'; they count as not flagged; did you mean 'risk'?",
        "output.copy: no event has '@key'",
    }


@pytest.mark.parametrize(("wait", "expected"), [("1d", []), ("1h", ["event.label: no record has 'verdict'"])])
def test_a_label_is_missed_only_once_it_is_due(wait, expected):
    assert live(f'[event]\nlabel = "verdict"\n[labels]\nwait = "{wait}"\n' + PAYMENT_COSTS, BARE) == expected


def test_the_names_in_a_file_of_labels_are_checked_too(tmp_path):
    config = '[event]\noutcome = ["loss"]\n' + REPORTS + 'time = "filed"\n' + PAYMENT_COSTS
    summary = replayed(tmp_path, config, BARE[:9], reports=[{"id": "t1", "filed_at": 5, "loss": 3}])
    assert summary["warnings"] == [
        "labels.sources.time: no label of 'reports' has 'filed'; did you mean 'filed_at'?"
    ]


def test_a_where_that_picks_out_no_label_is_reported(tmp_path):
    config = REPORTS + 'where = "amount < 0"\n' + PAYMENT_COSTS
    [warning] = replayed(tmp_path, config, BARE[:9])["warnings"]
    assert warning.startswith("labels.sources.where: no record meets that of 'reports'")


@pytest.mark.parametrize(
    ("field", "value", "holds"),
    [("risk", None, "null"), ("risk", "secret", "strings"), ("country", "", "null"), ("time", None, "null")],
)
def test_a_known_field_that_stops_being_usable_draws_a_warning_and_a_metric(tmp_path, field, value, holds):
    with Driver(config_with(FROZEN), tmp_path) as driver:
        driver.send(BARE)
        driver.restart()
        driver.send([unlabelled(event) | {field: value} for event in payments(260, start=260)])
        [warning] = driver.warnings
        assert (repr(field) in warning, holds in warning, "secret" in warning) == (True, True, False)
        with served(driver) as client:
            assert client.metric("unusable_fields", holds=holds) == 1
        driver.send(list(map(unlabelled, payments(260, start=520))))
        assert driver.status.unusable_fields == {}


def test_a_field_that_is_often_null_is_not_reported():
    events = [
        unlabelled(event) | {"risk": None} if n > 200 and n % 9 else event
        for n, event in enumerate(payments(480))
    ]
    assert live(PAYMENT_COSTS, events) == []


@pytest.mark.parametrize(
    ("spell", "settings", "warning"),
    [
        (lambda n: base64.b64encode(n.to_bytes(2)).decode(), "", "'price' holds base64"),
        (lambda n: f"{'$£'[n % 2]}{n}.50", "", "'price' holds amounts in several currencies"),
        (lambda n: "dear", '[fields]\neuros = "price / 100"', "fields.euros: none of the first events"),
    ],
)
def test_an_amount_that_is_misread_is_named(tmp_path, spell, settings, warning):
    events = [event | {"price": spell(n)} for n, event in enumerate(BARE[:25])]
    [found] = replayed(tmp_path, settings + FLAT_COSTS, events)["warnings"]
    assert warning in found


@pytest.mark.parametrize(
    ("settings", "value", "cause"),
    [
        ("", b"<xml/>", "is a dead letter, the latest for bad_json"),
        ("", {"amount": "x", "label": 1}, "the cost field 'amount' holds 'x'"),
        ('private = ["amount"]', {"amount": "secret"}, "the private field 'amount'"),
        ("", None, "is skipped: they have no value"),
        (
            "where = 'opp == 1'",
            {"op": 1},
            "event.where reads 'opp', which they do not have; did you mean 'op'?",
        ),
        ("where = 'op == 1'", {"op": "c"}, "one has op = 'c'"),
        ("where = 'op != \"secret\"'\nprivate = ['op']", {"op": "secret"}, "none meets event.where"),
    ],
)
def test_a_topic_that_gives_nothing_draws_one_warning_with_the_cause(settings, value, cause):
    with Driver(f"[event]\n{settings}{PAYMENT_COSTS}") as driver:
        batch = driver.decoder.decode([in_kafka(value, offset) for offset in range(210)])
        [warning] = driver.engine.process(batch).warnings
    assert warning.startswith("every record of 'events' so far")
    assert (cause in warning, "secret" in warning) == (True, False)


def test_a_topic_that_turns_bad_draws_a_warning_but_a_few_bad_records_do_not():
    assert live(PAYMENT_COSTS, [*BARE[:3], *[b"{"] * 30]) == []
    [warning] = live(PAYMENT_COSTS, [*BARE[:3], *[b"{"] * 100])
    assert "of late is a dead letter" in warning


def test_a_short_file_that_is_all_skipped_draws_a_warning(tmp_path):
    summary = replayed(tmp_path, '[event]\nwhere = "amount < 0"' + PAYMENT_COSTS, BARE[:9])
    assert (summary["skipped"], "is skipped" in summary["warnings"][0]) == (9, True)


@pytest.mark.parametrize("private", ["", "id"])
def test_a_join_that_never_meets_names_both_ids(private):
    config = f'[event]\npositive = ["bad"]\nnegative = "*"\nprivate = ["{private or "risk"}"]\n'
    config += REPORTS + 'id = "charge"\n' + PAYMENT_COSTS
    with Driver(config.replace('"negative"\n', '"negative"\nwait = "10m"\n') + FROZEN) as driver:
        driver.send([{"charge": f"ch_{n}"} for n in range(25)], labels=driver.config.labels.sources[0])
        driver.send(BARE)
        [warning] = driver.warnings + driver.engine.finish().warnings
    assert ("labels' 'charge'" in warning, "events' 'id'" in warning) == (True, True)
    assert ("ch_0" in warning, "t0" in warning) == (not private, not private)


def test_negative_debits_draw_a_warning(tmp_path):
    rows = [event | {"amount": event["amount"] * (-1 if n % 10 else 1)} for n, event in enumerate(BARE[:60])]
    [warning] = replayed(tmp_path, PAYMENT_COSTS, rows)["warnings"]
    assert "flagging can hardly ever pay" in warning
    assert replayed(tmp_path, '[fields]\namount = "abs(amount)"' + PAYMENT_COSTS, rows)["warnings"] == []


def test_several_label_files_a_default_rate_a_condition_and_billions(tmp_path, capsys):
    costs = '[costs]\nfalse_negative = "1e9 * amount * rate.get(currency, 1)"\nfalse_positive = 1e12\n'
    config = costs + 'tables.rate = { USD = 2 }\n[baselines]\nthe_big_amounts = "amount > 220"' + FROZEN
    events = [{"id": 1, "amount": 300, "currency": "USD"}, {"id": 2, "amount": 100, "currency": "XXX"}]
    summary = replayed(tmp_path, config, events, a=[{"id": 1, "label": 1}], b=[{"id": 2, "label": 1}])
    assert (summary["never"], summary["baselines"]["the_big_amounts"]["spent"]) == (7e11, 1e11)
    printed = capsys.readouterr().out
    assert [text in printed for text in ("streamcost", "the_big_amounts", "…")] == [True, True, False]
