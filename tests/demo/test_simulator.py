import collections
import datetime
import json
import statistics
import subprocess
import sys
import time

import pytest

from streamcost.demo.simulator import CONFIG, is_payment, simulate
from tests.support.streams import Driver

PRINTER = [sys.executable, "-m", "streamcost.demo"]


@pytest.fixture(scope="module")
def records():
    return list(simulate(10_000))


def test_the_seed_decides_the_stream():
    assert list(simulate(300)) == list(simulate(300)) != list(simulate(300, seed=1))


def test_every_payment_gets_one_label_an_hour_or_more_later(records):
    times, now = {}, None
    for record in records:
        if is_payment(record):
            now = times[record["id"]] = datetime.datetime.fromisoformat(record["time"])
            last = record["id"]
        elif (age := now - times.pop(record["id"])) < datetime.timedelta(minutes=45):
            assert last == "p9999", age
    assert not times


def test_fraud_is_rare_amounts_are_skewed_and_habits_change_half_way(records):
    frauds = {record["id"] for record in records if record.get("label")}
    payments = list(filter(is_payment, records))
    amounts = [payment["amount"] for payment in payments]
    assert 0.01 < len(frauds) / len(payments) < 0.02
    assert statistics.mean(amounts) > 1.5 * statistics.median(amounts)
    favourites = [
        collections.Counter(p["merchant"] for p in half if p["id"] in frauds).most_common(1)[0][0]
        for half in (payments[:5_000], payments[5_000:])
    ]
    assert favourites == ["electronics", "gift cards"]


def test_the_config_fits_and_learning_beats_rules_that_are_worth_having(records):
    with Driver(CONFIG) as driver:
        driver.send(records)
        status = driver.status
    assert (driver.dead_letters, driver.warnings) == ([], [])
    assert status.events == status.tally["labels"] == 10_000
    assert status.ours.saved > status.money.baselines["rules"].saved > 0


def test_the_module_prints_the_stream_no_faster_than_its_rate():
    started = time.monotonic()
    printed = subprocess.check_output([*PRINTER, "--events", "51", "--rate", "100"])
    assert time.monotonic() - started >= 0.5
    assert [json.loads(line) for line in printed.splitlines()] == list(simulate(51))


def test_the_module_prints_the_config():
    assert subprocess.check_output([*PRINTER, "--config"], text=True) == CONFIG


def test_a_closed_pipe_ends_the_module_quietly():
    with subprocess.Popen(PRINTER, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("wrong", [["--rate", "0"], ["--rate", "nan"], ["--events", "-1"]])
def test_a_senseless_number_is_refused(wrong):
    done = subprocess.run([*PRINTER, *wrong], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "above 0" in done.stderr
