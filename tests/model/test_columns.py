"""Which columns are dense, when there are more than fit."""

import numpy as np
import pytest

from streamcost.events.features import Bag
from streamcost.model.columns import DENSE_COLUMNS, DENSE_FIELDS, Columns
from tests.support.streams import PAYMENT_COSTS, QuickDriver, payments

KEYS = [f"key{number}" for number in range(8)]


def bag(keys):
    return Bag.of_table(np.array(keys, np.uint32), np.ones((3, len(keys)), np.float32))


def learn(columns, fields, extras):
    columns.learn([bag(fields), bag(extras)], lambda: extras)


def dense_keys(columns):
    return columns.keys[columns.dense].tolist()


def test_eight_keys_leave_every_ordinary_field_dense():
    events = [
        event | dict.fromkeys(KEYS, f"k{number % 7}") | ({"late": number} if number > 30 else {})
        for number, event in enumerate(payments(60))
    ]
    with QuickDriver(f'{PAYMENT_COSTS}[history]\nkeys = {KEYS}\nvalues = ["amount"]') as driver:
        driver.send(events)
        columns = driver.engine.task.model.encoder.columns
        ordinary = driver.batch(events[-1:]).features.numbers.keys
    assert len(columns.overflow) > 50
    assert columns.is_extra[columns.overflow].all()
    assert set(ordinary.tolist()) <= set(dense_keys(columns))


@pytest.mark.parametrize("fields", [5, 120, 300])
def test_fields_that_come_after_the_history_are_dense_too_and_move_no_other(fields):
    columns, history = Columns(), range(1_000, 1_400)
    learn(columns, [0], history)
    before = dense_keys(columns)
    learn(columns, range(fields), history)
    assert dense_keys(columns) == before + list(range(1, min(fields, DENSE_FIELDS)))
    assert len(columns.dense) <= DENSE_COLUMNS


def test_a_wide_table_leaves_some_room_for_the_history():
    columns = Columns()
    learn(columns, range(300), range(1_000, 1_400))
    assert np.bincount(columns.is_extra[columns.dense]).tolist() == [DENSE_FIELDS, 32]


def test_the_first_columns_of_an_earlier_format_stay_the_dense_ones():
    columns, restored = Columns(), Columns()
    learn(columns, range(200), [])
    restored.restore({k: v for k, v in columns.snapshot().items() if k not in ("dense", "is_extra")})
    assert (restored.dense.tolist(), restored.overflow.tolist()) == ([*range(128)], [*range(128, 200)])
