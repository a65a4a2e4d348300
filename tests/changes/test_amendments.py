import pytest

from streamcost.config import parse_config
from streamcost.control.forget import erasure_of
from streamcost.engine.undo.amendments import Undo
from tests.support.changes import HISTORY, ask, card_payments
from tests.support.daemon import as_toml
from tests.support.payments import COSTS
from tests.support.reports import START
from tests.support.streams import Driver

CONFIG = as_toml({"costs": COSTS, "history": HISTORY, "labels": {"wait": "1h"}})
EVENTS = card_payments(1)[:400]


@pytest.mark.slow
def test_the_list_of_amendments_lasts_and_an_erasures_digests_do_not(tmp_path):
    erasure = erasure_of([("card", EVENTS[0]["card"])], parse_config(CONFIG))
    with Driver(CONFIG, tmp_path) as driver:
        driver.send(EVENTS[:100])
        driver.stored.save({"payments[0]": 100})
        ask(driver, erasure)
        driver.send(EVENTS[100:110])
        driver.stored.save({"payments[0]": 110})
        ask(driver, Undo(since=START, until=START + 600))
        driver.restart()
        assert [each.ends["payments[0]"] for each in driver.engine.task.training.amendments] == [100, 110]

        driver.send(EVENTS[110:])
        driver.restart()
        assert driver.engine.task.training.amendments == []
        first, second = driver.stored.amendments
    assert (first.number, first.count, first.command, first.undo) == (1, 1, "forget", None)
    assert (second.number, second.count, second.command, second.undo.until) == (2, 2, "undo", START + 600)
    assert [each.positions for each in (first, second)] == [{"payments[0]": 100}, {"payments[0]": 110}]
