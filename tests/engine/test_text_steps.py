"""A stream of texts learns the same from the same labels, inline or apart, however it is polled."""

import random
from itertools import chain

import pytest

from tests.support.streams import QuickDriver, quick_run, unlabelled

CONFIG = """
[event]
text = ["text"]
[costs]
false_negative = 1
false_positive = 3
[model]
voters = ["costing", "linear"]
"""


def posts(count):
    generator = random.Random(0)
    for number in range(count):
        label = int(generator.random() < 0.3)
        words = generator.choices(range(25 * label, 25 * label + 40), k=6)
        yield {"id": number, "text": " ".join(f"w{word}" for word in words), "label": label}


POSTS = list(posts(220))
EVENTS, LABELS = list(map(unlabelled, POSTS)), [{"id": post["id"], "label": post["label"]} for post in POSTS]


def alternating(*streams):
    return list(chain.from_iterable(zip(*streams, strict=True)))


def probabilities(driver):
    return [prediction.probability for prediction in driver.predictions]


@pytest.fixture(scope="module")
def inline():
    return probabilities(quick_run(POSTS, CONFIG))


@pytest.mark.parametrize("records", [alternating(EVENTS, LABELS), LABELS + EVENTS], ids=["after", "first"])
def test_labels_apart_give_the_predictions_of_labels_inline(inline, records):
    assert len(set(inline)) > 200
    assert probabilities(quick_run(records, CONFIG)) == inline


def test_polls_and_a_restart_change_nothing_where_labels_come_early_and_late(tmp_path):
    generator = random.Random(1)
    places = [*range(len(EVENTS)), *(number + generator.uniform(-3, 9) for number in range(len(LABELS)))]
    records = [record for _, record in sorted(zip(places, EVENTS + LABELS, strict=True), key=lambda x: x[0])]
    with QuickDriver(CONFIG, tmp_path) as driver:
        for start in range(0, len(records), 3):
            driver.send(records[start : start + 3])
            if start == 381:
                driver.restart()
    assert probabilities(driver) == probabilities(quick_run(records, CONFIG))


def test_a_prediction_does_not_depend_on_a_label_that_came_before_its_event():
    before = probabilities(quick_run(LABELS + EVENTS, CONFIG))
    reversed_from_200 = [{**label, "label": label["label"] ^ (label["id"] >= 200)} for label in LABELS]
    after = probabilities(quick_run(reversed_from_200 + EVENTS, CONFIG))
    assert after[:201] == before[:201]
    assert after[201:] != before[201:]
