"""What the page says, also of streams that leave little to say."""

import html
import re
import subprocess
import sys

import pytest

from streamcost.report.wording import money
from tests.support.streams import PAYMENT_COSTS, payments, unlabelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def words(path):
    body = path.read_text(encoding="utf-8").partition("<body>")[2]
    text = " ".join(html.unescape(re.sub(r"<[^>]+>", "", body)).split())
    assert not re.search(r"\b(nan|inf|None)\b", text)
    return text


def test_without_labels_it_claims_no_saving(report):
    text = words(report(map(unlabelled, payments(50)))[0])
    assert "No event has a label, so the saving is unknown" in text
    assert "would have" not in text


def test_reports_in_a_stream_shorter_than_the_wait_are_not_called_missing(report, capsys):
    events = payments(300)
    reports = [{"id": event["id"], "label": 1} for event in events if event["label"]]
    config = f'{PAYMENT_COSTS}\n[labels]\nsilence = "negative"\nwait = "30d"\n'
    text = words(report([*map(unlabelled, events), *reports], config)[0])
    assert "No event's wait has ended, so the saving is unknown" in text
    printed = " ".join(capsys.readouterr().out.split())
    assert "no event's wait has ended" in printed
    assert "100.0% of events are not costed yet" in printed


def test_a_finding_is_shown_once_with_its_span_and_its_field_as_text(report):
    events = [
        event | {"<i>x": None if 200 <= n < 400 else event["noise"]} for n, event in enumerate(payments(600))
    ]
    page, _ = report(map(unlabelled, events))
    text = words(page)
    assert (text.count("'<i>x' used to hold numbers"), "<i>x" in page.read_text()) == (1, False)
    assert "2026-01-01 03:20 UTCevent 200 2026-01-01 06:40 UTCevent 400" in text


def test_without_positives_it_says_that_there_was_nothing_to_catch(report):
    text = words(report(payments(300, rate=0))[0])
    assert "This would have saved nothing" in text
    assert "nothing to catch" in text


@pytest.mark.parametrize(("count", "rate"), [(1, 1), (10, 0.4), (40, 1)])
def test_a_handful_of_events_is_enough(report, count, rate):
    page, summary = report(payments(count, rate=rate))
    ending = "." if count == 1 else ", with each label learned at once"
    assert f"Its decisions cost {money(summary['spent'])}{ending}" in words(page)
    assert ("With so few positives" in words(page)) == (count < 30)


@pytest.mark.slow
def test_a_loss_is_called_a_loss(report):
    events = payments(600, rate=0.03)
    events[-1] |= {"amount": 1e6, "risk": -9, "label": 1}
    page, summary = report(events, PAYMENT_COSTS + "[decision]\nmax_flag_rate = 0.001")
    assert summary["saved"] < 0
    text = words(page)
    assert f"This would have lost {money(-summary['saved'])}" in text
    assert "Flagging everything would have cost 3,000." in text


@pytest.mark.slow
def test_wild_amounts_and_times_can_be_drawn(report):
    events = payments(200)
    events[150] |= {"amount": 1e30, "label": 1, "time": "2999-01-01"}
    assert "1e+30" in words(report(events)[0])


def test_a_text_stream_shows_its_words(report):
    mails = [
        {"body": "claim a prize" if i % 5 == 0 else "claim a seat", "label": i % 5 == 0} for i in range(150)
    ]
    config = '[event]\ntext = ["body"]\n[costs]\nfalse_negative = 5\nfalse_positive = 1'
    assert "Most telling words and categories “prize” in body" in words(report(mails, config)[0])


def test_faults_of_the_input_are_announced_and_listed(report):
    events = payments(100)
    events[7]["amount"] = "lots"
    text = words(report(events)[0])
    assert "One warning about the input may affect these figures" in text
    assert "1 dead letter for bad_cost, the first at events.jsonl@7" in text
    assert "Every record could be read" not in text


@pytest.mark.slow
def test_a_replay_that_adds_nothing_to_its_state_keeps_the_figures_and_says_so(report, tmp_path):
    for _ in range(2):
        page, summary = report(payments(300), PAYMENT_COSTS, "--state", tmp_path / "state")
    text = words(page)
    assert money(abs(summary["saved"])) in text
    assert "the charts show this replay alone" in text


def test_the_plotting_library_is_not_loaded_without_a_report():
    code = "import sys, streamcost.cli.replay; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
