"""A config names a source of reports, but the reports come as plain labels."""

import pytest

from streamcost import Stream
from tests.support.daemon import as_toml, write_config
from tests.support.payments import read_lines, write_lines
from tests.support.reports import HOUR, MINUTE, payments_of, records, reported, within
from tests.support.streams import quick_run

pytestmark = pytest.mark.slow

EVENTS = payments_of(3, 2 * MINUTE, rate=0.05)
RECORDS = records(reported(EVENTS, within(6 * HOUR)))
CHARGEBACKS = {"topic": "chargebacks", "id": "payment", "time": "reported", "value": 1}
DISPUTES = {"topic": "disputes", "kind": "report", "id": "order", "label": "status"}
REVIEWS = {"topic": "reviews", "kind": "verdict", "id": "case", "where": 'case != ""'}


def settings(*sources, **labels):
    costs = {"false_negative": "amount", "false_positive": 5, "true_positive": 5}
    return {"costs": costs, "labels": {"silence": "negative", "sources": list(sources)} | labels}


def flags(predictions):
    return [prediction["flag"] for prediction in predictions]


@pytest.mark.parametrize("sources", [[CHARGEBACKS], [REVIEWS, DISPUTES]])
def test_a_stream_learns_from_them_as_if_the_config_named_no_source(sources):
    with Stream(settings()) as plain, Stream(settings(*sources)) as stream:
        expected = flags(plain.process(RECORDS))
        assert flags(stream.process(RECORDS)) == expected
    assert sum(expected) > 50


@pytest.mark.parametrize(("history", "labels"), [(RECORDS, {}), (EVENTS, {"delay": "3h"})])
def test_so_does_a_replay_without_a_file_for_the_source(history, labels, tmp_path, command):
    found, file = [], write_lines(tmp_path / "history.jsonl", history)
    for name, sources in (("plain", []), ("named", [CHARGEBACKS])):
        config = write_config(tmp_path / name, **settings(*sources, **labels))
        command("replay", config, file, "--predictions", out := tmp_path / f"{name}.jsonl")
        found.append(flags(read_lines(out)))
    assert found[0] == found[1]
    assert sum(found[0]) > 50


def test_an_engine_that_may_yet_get_reports_says_why_it_learns_nothing():
    driver = quick_run(RECORDS, as_toml(settings(CHARGEBACKS)))
    [warning] = driver.warnings
    assert "from test count as verdicts" in warning
    assert "send them through chargebacks" in warning
    assert quick_run(RECORDS, as_toml(settings())).warnings == []
