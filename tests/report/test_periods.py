"""`streamcost report`: the daily totals, against sums that are worked out apart from the ledger."""

import json
import shutil
from collections import Counter

import pytest

from streamcost import Stream
from streamcost.control.forget import erasure_of
from streamcost.engine.undo.amendments import Undo
from tests.support.changes import ask
from tests.support.daemon import as_toml, write_config
from tests.support.documents import settings_of, spent_on, tickets
from tests.support.payments import COSTS
from tests.support.reports import DAY, START
from tests.support.shop import Shop
from tests.support.streams import Driver, QuickDriver, payments, unlabelled

FEBRUARY = START + 31 * DAY
EVENTS = [event | {"time": FEBRUARY + (n - 300) * 600} for n, event in enumerate(payments(600))]
SETTINGS = {"costs": COSTS, "ledger": {"by": ["country"]}}


@pytest.fixture
def report(tmp_path, command):
    def run(settings, *options, status=0):
        (config := tmp_path / "report.toml").write_text(as_toml(settings))
        options = "--state", tmp_path / "state", "--summary", (out := tmp_path / "report.json"), *options
        printed = command("report", config, *options, status=status)
        return printed if status else json.loads(out.read_text()) | {"printed": printed}

    return run


def assert_adds_up(found, keys=("events", "flagged", "costed", "spent", "saved")):
    for groups in (found["months"], *found["by"].values()):
        for key in keys:
            assert sum(own[key] for own in groups.values()) == pytest.approx(found["total"][key])


def test_corrections_and_undos_move_their_events_own_days_and_segments(tmp_path, report):
    labels = {event["id"]: event["label"] for event in EVENTS}
    with QuickDriver(as_toml(SETTINGS), tmp_path / "state") as driver:
        flags = {p.id: p.flag for p in driver.send(EVENTS)}
        driver.restart()
        corrected = {event["id"]: 1 - event["label"] for event in EVENTS[::7]}
        driver.send([{"id": key, "label": label} for key, label in corrected.items()])
        ask(driver, Undo(since=EVENTS[100]["time"], until=EVENTS[150]["time"]))
        labels = {key: label for key, label in labels.items() if not 100 <= int(key[1:]) < 150} | corrected
        driver.save()
        whole, ledger = report(SETTINGS), driver.status.ours  # The daemon still has the state.

    assert (whole["total"]["spent"], whole["total"]["saved"]) == pytest.approx((ledger.spent, ledger.saved))
    assert (list(whole["months"]), whole["without_detail"]) == (["2026-01", "2026-02"], None)
    assert_adds_up(whole)
    for option, in_period in (("--until", EVENTS[:300]), ("--from", EVENTS[300:])):
        french = report(SETTINGS, option, "2026-02-01", "--by", "Country")["by"]["country"]["FR"]
        events = [event for event in in_period if event["country"] == "FR"]
        costed = [(flags[e["id"]], labels[e["id"]], e["amount"]) for e in events if e["id"] in labels]
        negatives = [flag for flag, label, _ in costed if not label]
        assert (french["events"], french["costed"], french["intervals"]) == (len(events), len(costed), {})
        assert french["spent"] == pytest.approx(
            sum(5 if flag else label * loss for flag, label, loss in costed)
        )
        assert french["false_positive_rate"] == pytest.approx(sum(negatives) / len(negatives))

    assert "whole days" in report(SETTINGS, "--from", "2026-02-01T10:00", status=2)
    assert "did you mean 'country'" in report(SETTINGS, "--by", "contry", status=2)
    assert "no daily totals from 2027-01-01 on" in report(SETTINGS, "--from", "2027-01-01")["printed"]


def test_values_are_masked_bounded_forgotten_and_stay_text(tmp_path, report):
    names = ["<b>x</b>", "ada@example.org", None, "hers", "late", "later"]
    events = [event | {"shop": names[n % 6]} for n, event in enumerate(EVENTS[:300])]
    settings = SETTINGS | {"ledger": {"by": ["shop"], "max_values": 4, "keep": "1d"}}
    with QuickDriver(as_toml(settings), tmp_path / "state") as driver:
        driver.send(events)
        assert ask(driver, erasure_of([("shop", "hers")], driver.config)).removal.segments == 1
        found = report(settings, "--report", page := tmp_path / "page.html")
        counts = {name: own["events"] for name, own in found["by"]["shop"].items()}
        [masked] = counts.keys() - {"<b>x</b>", "(blank)", "(others)"}
        assert counts == {"<b>x</b>": 50, masked: 50, "(blank)": 50, "(others)": 150}
        assert "ada" not in masked
        assert b"hers" not in (tmp_path / "state" / "state.sqlite").read_bytes().replace(b"others", b"")
        assert "&lt;b&gt;x" in page.read_text()

        driver.send([event | {"shop": "late"} for event in EVENTS[300:]])
        driver.save()
    later = report(settings)
    assert {name: own["events"] for name, own in later["by"]["shop"].items()} == {
        "late": 300,
        "(others)": 300,
    }
    assert later["months"]["2026-01"]["spent"] == pytest.approx(found["total"]["spent"])


def test_forget_erases_the_ledgers_name_of_a_field_that_is_no_feature(tmp_path, report, command):
    settings = SETTINGS | {"event": {"ignore": ["seller"]}, "ledger": {"by": ["seller"]}}
    with QuickDriver(as_toml(settings), tmp_path / "state") as driver:
        driver.send([event | {"seller": f"seller-{n % 2}"} for n, event in enumerate(EVENTS[:40])])
        driver.save()
    printed = command("forget", write_config(tmp_path, **settings), "seller=seller-1", "--yes")
    assert "only the ledger's name is found" in printed
    assert list(report(settings)["by"]["seller"]) == ["seller-0", "(others)"]
    assert b"seller-1" not in (tmp_path / "state" / "state.sqlite").read_bytes()


@pytest.mark.parametrize(
    "changes",
    [
        {"decision": {"reasons": 0, "blocks": True, "let_through": 0.3}},
        {"event": {"blocked": 'decision == "decline"'}},
        {
            "actions": {
                "review": {"if_negative": 3, "if_positive": 9},
                "stop": {"if_negative": 20, "if_positive": 0},
            }
        },
    ],
    ids=["blocking", "blocked elsewhere", "actions"],
)
def test_a_shop_with_late_reports_adds_up_to_its_ledger_with_its_intervals(tmp_path, report, changes):
    shop = Shop(days=45, per_day=40, median_delay=1).with_vendor()
    settings = shop.settings(wait=3) | {"ledger": {"by": ["decision"]}} | changes
    if "actions" in changes:
        settings["costs"] = {"false_negative": "amount"}
    with Stream(settings, tmp_path / "state", backtest=False) as stream:
        stream.process(shop.records())
    ledger, found = stream.summary(), report(settings)
    total = found["total"]
    for key in ("events", "flagged", "spent", "saved", "savings", "false_positives", "recall"):
        assert total[key] == pytest.approx(ledger[key]), key
    if "decision" in changes:
        assert total["intervals"].keys() == {"saved", "false_positive_rate"}  # A flag's cost is fixed.
        assert total["intervals"]["saved"] | {"value": total["saved"]} == pytest.approx(
            ledger["estimated_saved"]
        )
    else:
        assert_adds_up(found)
    if "event" in changes:
        ours, theirs = (own["blocked_elsewhere"]["estimated_saved"] for own in (total, ledger))
        assert ours == pytest.approx(theirs)
        assert ours["low"] < ours["high"]


def test_money_that_the_labels_cannot_support_is_withheld_and_audits_give_an_interval(tmp_path, report):
    for rate in (None, 0.2):
        settings = SETTINGS | {"decision": {"audit_rate": rate} if rate else {"blocks": True}}
        shutil.rmtree(tmp_path / "state", ignore_errors=True)
        with QuickDriver(as_toml(settings), tmp_path / "state") as driver:
            driver.send(EVENTS[:200])
            for start in range(200, 600, 100):
                pairs = zip(
                    some := EVENTS[start : start + 100], driver.send([*map(unlabelled, some)]), strict=True
                )
                driver.send([{"id": e["id"], "label": e["label"]} for e, p in pairs if p.flag or p.audit])
            driver.save()
            found, ledger = report(settings), driver.status.ours
        if rate:
            low, high = found["total"]["intervals"]["spent"].values()
            assert low < found["total"]["spent"] == pytest.approx(ledger.spent)
            assert ledger.spent < high
        else:
            assert (found["total"]["saved"], found["by"]["country"]["FR"]["spent"]) == (None, None)
            assert "unknown: too few blocked events" in found["printed"]


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_documents_are_costed_by_month_and_segment(tmp_path, report, kind):
    events, settings = tickets(200, kind=kind, start=4_400), settings_of(kind, ledger={"by": ["customer"]})
    with Driver(as_toml(settings), tmp_path / "state") as driver:
        pairs = list(zip(events, driver.send(events), strict=True))
        driver.save()
        found, ledger = report(settings, "--report", tmp_path / "page.html"), driver.status.ours
    assert (found["total"]["spent"], found["total"]["saved"]) == pytest.approx((ledger.spent, ledger.saved))
    assert (len(found["months"]), found["without_detail"]) == (2, None)
    assert_adds_up(found)
    [(customer, _)] = Counter(event["customer"] for event in events).most_common(1)
    own = found["by"]["customer"][customer]
    assert own["spent"] == pytest.approx(
        spent_on(*zip(*(p for p in pairs if p[0]["customer"] == customer), strict=True))
    )
    assert (own["false_positive_rate"] is None) == (kind == "classes")
