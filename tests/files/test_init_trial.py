"""`init` tries its draft on the sample, and `replay` notices a file that is sorted by its label."""

import pytest

from tests.support.exports import orders, save

ORDERS = list(orders(200))
COSTS = "[costs]\nfalse_negative = 5\nfalse_positive = 1\n"


def lines(order):
    first = {"order": f"o{order.number}", "total": order.amount, "fraud": order.is_fraud, "item": 0}
    return [first, *(first | {"total": "", "fraud": "", "item": item} for item in (1, 2, 3))]


def with_refund(order):
    payment = {"id": f"p{order.number}", "type": "created", "amount": order.amount, "fraud": order.is_fraud}
    return [payment, *[payment | {"type": "moved", "amount": 90_000}][: order.number % 9 == 0]]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (lines, "skips 75% of the rows"),
        (with_refund, 'skips 89% of the money in "amount"'),
        (
            lambda o: [{"amount": o.amount if o.number % 4 else "", "n": 1, "label": o.is_fraud}],
            "25% of the rows of",
        ),
        (lambda o: [{"amount": o.amount, "label": not o.is_fraud}], "flag nearly all events: 90%"),
        (lambda o: [{"x": o.amount, "cost_fn": 900, "cost_fp": 1, "label": o.is_fraud}], "flags nearly all"),
    ],
    ids=["rows", "money", "dead letters", "labels", "costs"],
)
def test_what_goes_wrong_in_the_trial_is_told(init, tmp_path, rows, words):
    assert words in init(save(tmp_path / "export.csv", (row for o in ORDERS for row in rows(o)))).warnings


def test_a_draft_that_works_draws_no_word(init, tmp_path):
    rows = ({"id": o.number, "time": o.time, "amount": o.amount, "label": o.is_fraud} for o in ORDERS)
    assert init(save(tmp_path / "export.csv", rows)).warnings == ""


@pytest.mark.parametrize(
    ("label", "is_timed", "is_sorted"),
    [
        (lambda n: int(n < 20), True, True),
        (lambda n: 1 if n < 20 else "" if n < 50 else 0, False, True),
        (lambda n: int(30 <= n < 60), False, True),
        (lambda n: int(30 <= n < 60), True, False),
        (lambda n: int(n % 7 == 0), False, False),
    ],
    ids=["positives first", "blanks between", "a class in the middle", "an attack", "mixed"],
)
def test_replay_warns_of_a_file_that_is_sorted_by_its_label(replay, tmp_path, label, is_timed, is_sorted):
    rows = (
        {"x": o.amount, "label": label(o.number)} | ({"time": o.time} if is_timed else {})
        for o in ORDERS[:100]
    )
    summary, _ = replay(COSTS, save(tmp_path / "export.csv", rows))
    assert any("sorted by its label" in warning for warning in summary["warnings"]) == is_sorted
