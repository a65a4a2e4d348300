import shutil
import signal
import subprocess
import sys

import pytest

from streamcost.control.requests import Preview
from streamcost.engine.undo.amendments import Undo
from streamcost.monitor.label_anomalies import DISAGREE
from tests.support.changes import (
    A_DAY,
    BAD_DAY,
    HISTORY,
    SPAN,
    UNDO,
    ask,
    card_payments,
    flipped,
    is_bad,
    never_labelled,
    saved_by,
)  # fmt: skip
from tests.support.daemon import RunningDaemon, as_toml, write_config
from tests.support.history import next_past
from tests.support.kills import stored_status
from tests.support.payments import COSTS, label_of, read_lines, write_lines
from tests.support.reports import DAY, START
from tests.support.streams import QuickDriver, assert_same, payments, unlabelled

pytestmark = pytest.mark.slow

EVENTS = card_payments(14)
BEFORE, AFTER = EVENTS[: 8 * A_DAY], EVENTS[8 * A_DAY :]
SETTINGS = {"costs": COSTS, "history": HISTORY}
CONFIG = as_toml(SETTINGS)


def savings_after(driver):
    return saved_by(AFTER, [prediction.flag for prediction in driver.send(AFTER)])


@pytest.fixture(scope="module")
def clean():
    """What a run that never had the day's labels has booked, knows of a card, and goes on to save."""
    with QuickDriver(CONFIG) as driver:
        driver.send(never_labelled(BEFORE))
        assert not any(DISAGREE in warning for warning in driver.warnings)
        return driver.status.ours, next_past(driver, AFTER[0]), savings_after(driver)


@pytest.fixture(scope="module")
def poisoned(tmp_path_factory):
    with QuickDriver(CONFIG, tmp_path_factory.mktemp("poisoned")) as driver:
        driver.send(flipped(BEFORE))
        driver.save()
    return driver


@pytest.fixture
def config(poisoned, tmp_path):
    """Beside a state that has learned a flipped day, and two more since."""
    shutil.copytree(poisoned.directory, tmp_path / "state")
    return write_config(tmp_path, **SETTINGS)


def test_after_an_undo_it_is_as_though_the_flipped_day_had_never_come(config, command, clean):
    booked, past, savings = clean
    with QuickDriver(CONFIG, config.with_name("state")) as driver:
        assert savings_after(driver) < savings - 0.05
    printed = command("undo", config, *SPAN)
    false_reports = sum(not event["label"] for event in BEFORE if is_bad(event))
    assert f"This removes {A_DAY} labels ({false_reports} positive)" in printed
    with QuickDriver(CONFIG, config.with_name("state")) as driver:
        ours = driver.status.ours
        assert (ours.never, ours.always) == pytest.approx((booked.never, booked.always))
        assert next_past(driver, AFTER[0]) == pytest.approx(past, abs=0.02, nan_ok=True)
        assert (driver.status.events, driver.status.dissent) == (len(BEFORE), {})
        assert savings_after(driver) == pytest.approx(savings, abs=0.01)
    assert "No label arrived" in command("undo", config, *SPAN)


def test_corrected_labels_take_back_what_the_wrong_ones_taught(config, clean):
    with QuickDriver(CONFIG, config.with_name("state")) as driver:
        driver.send([label_of(event) for event in BEFORE if is_bad(event)])
        savings = savings_after(driver)
        assert driver.status.lessons[1] <= sum(event["label"] for event in EVENTS)
    assert savings > clean[-1] - 0.04  # Left alone, the day costs over 0.05.


def test_the_warning_names_the_span_and_the_labels_are_still_learned(poisoned):
    first, *_ = warnings = [warning for warning in poisoned.warnings if DISAGREE in warning]
    assert "labels from test" in first
    assert "--since 2026-01-06T00:0" in first
    assert "--until 2026-01-07T0" in warnings[-1]
    assert (
        poisoned.engine.task.training.runner.trainer.model.balance.lessons[1]
        > sum(event["label"] for event in BEFORE) + A_DAY / 4
    )


def test_a_dry_run_and_a_refusal_change_nothing(config, command):
    state = config.with_name("state") / "state.sqlite"
    before = state.read_bytes()
    assert "Nothing was changed" in command("undo", config, *SPAN, "--dry-run")
    assert "did you mean 'test'" in command("undo", config, *SPAN, "--source", "tets", status=2)
    assert "--since: 'soon' is not a time" in command("undo", config, "--since", "soon", status=2)
    assert "there is no state" in command("undo", config, *SPAN, "--state", state.with_name("x"), status=1)
    assert state.read_bytes() == before


def test_a_kill_in_the_middle_leaves_the_state_as_it_was(config, command):
    before = stored_status(config)
    script = (
        "import os; from streamcost.cli import main; from streamcost.state.archive import ArchiveTables\n"
        "ArchiveTables.put_lessons = lambda *_: os.kill(os.getpid(), 9); main()"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, "undo", config, *SPAN, "--yes"]).returncode
        == -signal.SIGKILL
    )
    after = stored_status(config)
    assert (after.ours, after.lessons, after.tally) == (before.ours, before.lessons, before.tally)
    assert f"Removed {A_DAY} labels" in command("undo", config, *SPAN)


def test_a_running_daemon_undoes_explains_and_publishes_nothing_again(config, command, tmp_path):
    write_lines(tmp_path / "in.jsonl", AFTER[:5])
    write_config(tmp_path, **SETTINGS, files={"events": "in.jsonl", "predictions": "out.jsonl"})
    with RunningDaemon(config) as daemon:
        daemon.until(lambda: daemon.metric("events_total") == 5)
        lessons, version = daemon.metric("lessons_total"), daemon.metric("model_version")
        assert daemon.metric("label_disagreement_timestamp_seconds", bound="since") >= UNDO.since
        assert f"Removed {A_DAY} labels" in command("undo", config, *SPAN)
        assert daemon.metric("undone_labels_total") == A_DAY
        assert daemon.metric("model_version") < version
        assert daemon.metric("lessons_total") >= lessons
        assert "none yet" in command("explain", config, BEFORE[BAD_DAY * A_DAY]["id"])
        daemon.kill()
    assert stored_status(config).tally["undone_labels"] == A_DAY
    assert len(read_lines(tmp_path / "out.jsonl")) == 5
    assert not list(tmp_path.glob("state/request*"))


def test_learning_again_without_any_other_change_gives_the_same_model():
    events = payments(1_500)
    with QuickDriver() as undone, QuickDriver() as untouched:
        for driver in (undone, untouched):
            driver.send(events[:1_000])
            driver.send([unlabelled(event) for event in events[1_000:1_100]])
        undone.send([label_of(event) for event in events[1_000:1_100] if not event["label"]][:3])
        untouched.send([b"{"] * 3)
        for driver in (undone, untouched):
            driver.send([unlabelled(event) for event in events[1_100:]])
        assert ask(undone, Undo(since=events[1_000]["time"])).removal.lessons == 3
        assert_same(undone.score(events[:50]), untouched.score(events[:50]))


def test_one_source_is_undone_and_an_event_falls_back_on_its_other_label():
    sources = [{"topic": "reviews"}, {"topic": "chargebacks", "value": 1}]
    events = [unlabelled(event) for event in payments(40)]
    with QuickDriver(as_toml({"costs": COSTS, "labels": {"silence": "drop", "sources": sources}})) as driver:
        reviews, chargebacks = driver.config.labels.sources
        driver.send(events)
        driver.send([{"id": "t1", "label": 0}, {"id": "t2", "label": 1}], reviews)
        driver.send([{"id": key} for key in ("t1", "t2", "t3", "unknown")], chargebacks)
        assert ask(driver, Undo(since=START, source="chargebacks")).removal.labels == 4
        assert driver.status.ours.never == pytest.approx(events[2]["amount"])
        assert (driver.status.ours.true_negatives, driver.status.labels_waiting) == (1, 0)


def test_false_reports_become_silence_even_after_their_wait_has_ended():
    events = card_payments(3)  # Long enough for the one batch of reports to stop holding waits open.
    settings = SETTINGS | {"labels": {"silence": "negative", "wait": "6h"}}
    false = [{"id": event["id"], "label": 1} for event in events[A_DAY - 50 : A_DAY]]
    with QuickDriver(as_toml(settings)) as undone, QuickDriver(as_toml(settings)) as clean:
        for driver, reports in ((undone, false), (clean, [])):
            driver.send([*map(unlabelled, events[:A_DAY]), *reports, *map(unlabelled, events[A_DAY:])])
        assert undone.status.ours.never > 0
        removal = ask(undone, Undo(since=START)).removal
        assert (removal.labels, removal.bookings, removal.reports) == (50, 50, 50)
        assert undone.status.ours.never == pytest.approx(0, abs=1e-6)
        assert undone.status.ours.always == pytest.approx(clean.status.ours.always, rel=0.03)
        assert next_past(undone, events[A_DAY - 1]) == pytest.approx(
            next_past(clean, events[A_DAY - 1]), abs=1e-3, nan_ok=True
        )
        assert undone.status.lessons[1] == 0


def test_what_is_kept_levels_off_and_an_undo_beyond_it_is_refused(tmp_path, command):
    settings = {"costs": COSTS, "labels": {"wait": "8h"}, "state": {"undo": "1d"}}
    sizes = []
    with QuickDriver(as_toml(settings), tmp_path / "state") as driver:
        for day in range(10):
            driver.send(EVENTS[day * A_DAY : (day + 1) * A_DAY])
            in_journal = sum(len(page.events) for page in driver.engine.journal.store.pages())
            sizes.append(
                (
                    driver.status.kept_lessons,
                    in_journal,
                    len(driver.engine.task.training.runner.trainer.bases),
                )
            )
        assert ask(driver, Preview(Undo(since=START + 9 * DAY))).removal.labels == A_DAY
        driver.save()
    assert all(max(column[5:]) <= 1.1 * max(column[2:5]) for column in zip(*sizes, strict=True))
    printed = command("undo", write_config(tmp_path, **settings), *SPAN, status=1)
    assert "reaches back only to 2026-01-09T" in printed


def test_a_run_without_a_state_undoes_alike_after_its_oldest_snapshots_have_gone(tmp_path):
    config, answers = as_toml({"costs": COSTS, "state": {"undo": "1d"}}), []
    for directory in (tmp_path, None):
        with QuickDriver(config, directory) as driver:
            driver.send(EVENTS[: 3 * A_DAY])
            assert ask(driver, Undo(since=START + 2.5 * DAY)).removal.lessons > 300
            answers.append(driver.score(AFTER[:50]))
    assert_same(*answers)


@pytest.mark.parametrize("flooded", [False, True])
def test_a_flood_of_false_reports_is_named_and_a_daily_batch_of_true_ones_is_not(flooded):
    events = [event | {"risk": 0} for event in EVENTS[: 7 * A_DAY]]  # So most true reports disagree too.
    frauds = [event for event in events if event["label"]]
    timed = [(event["time"], unlabelled(event)) for event in events]
    timed += [((event["time"] // DAY + 1) * DAY, label_of(event)) for event in frauds]
    timed += [
        (event["time"], label_of(event) | {"label": 1}) for event in events if flooded and is_bad(event)
    ]
    settings = {"costs": COSTS, "labels": {"silence": "negative"}, "model": {"voters": ["bmpm"]}}
    with QuickDriver(as_toml(settings)) as driver:
        driver.send([record for _, record in sorted(timed, key=lambda pair: pair[0])])
        spans = list(driver.status.dissent.values())
    assert spans == [pytest.approx((UNDO.since, UNDO.until), abs=3 * 3_600, rel=0)] * flooded
