"""Labels that mean "not known"."""

import pytest

from streamcost.config import parse_config
from streamcost.errors import ConfigError
from tests.support.records import FLAT_COSTS, decoded, kinds, replayed


@pytest.mark.parametrize(
    ("settings", "labels", "expected"),
    [
        ('unlabelled = ["pending"]', [" Pending", "yes", 0], [-1, 1, 0]),
        ("unlabelled = [-1]", [-1, "-1.0", 0, 1], [-1, -1, 0, 1]),
        ("positive = [1]\nnegative = [2]\nunlabelled = [3]", ["3", 3.0, 2, 1], [-1, -1, 0, 1]),
        (
            'positive = ["bad"]\nnegative = "*"\nunlabelled = ["?"]',
            ["?", ["?"], "?|bad", "ok"],
            [-1, -1, 1, 0],
        ),
    ],
)
def test_such_an_event_is_scored_without_a_label(settings, labels, expected):
    batch = decoded(f"[event]\n{settings}", [{"x": 1, "label": label} for label in labels])
    assert (batch.labels.tolist(), set(kinds(batch))) == (expected, {"event"})


def test_such_a_label_is_skipped_and_another_word_is_still_refused():
    records = [{"id": 1, "label": label} for label in ("open", 1, "closed")]
    assert kinds(decoded('[event]\nunlabelled = ["open"]', records)) == ["skipped", "label 1", "bad_label"]


def test_only_known_labels_are_booked(tmp_path):
    config = '[event]\nunlabelled = ["open"]\n[labels]\nsilence = "drop"' + FLAT_COSTS
    events = [{"id": n, "x": n, "label": label} for n, label in enumerate(["open", "open", "1", "0"])]
    reviews = [{"id": 0, "label": "1"}, {"id": 0, "label": "open"}, {"id": 1, "label": "open"}]
    summary = replayed(tmp_path, config, events, reviews=reviews)
    assert (len(summary["predictions"]), summary["never"], summary["skipped"]) == (4, 12, 2)


def test_a_word_cannot_also_be_a_class():
    with pytest.raises(ConfigError, match=r"event\.negative and event\.unlabelled both hold 'open'"):
        parse_config('[event]\nnegative = ["open"]\nunlabelled = ["Open"]')
