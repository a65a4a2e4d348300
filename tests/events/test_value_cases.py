"""No value of any one field may stop learning or spoil the other fields."""

import math

import pytest

from tests.support.streams import PAYMENT_COSTS, Driver, payments, run, savings, unlabelled

pytestmark = pytest.mark.slow

COUNT = 1_000
ABSENT = object()
TEXT = 'event.text = ["note"]\n' + PAYMENT_COSTS


@pytest.fixture(scope="module")
def clean_savings():
    events = payments(COUNT)
    return savings(events, run(events).predictions)


def with_field(name, value_at, count=COUNT):
    """Payments in which event n has value_at(n, its usual value) under `name`."""
    changed = [event | {name: value_at(n, event.get(name))} for n, event in enumerate(payments(count))]
    return [{key: value for key, value in event.items() if value is not ABSENT} for event in changed]


def probabilities(events, config=PAYMENT_COSTS):
    driver = run(events, config)
    assert not driver.dead_letters
    return [prediction.probability for prediction in driver.predictions]


def assert_learned(events, at_least, config=PAYMENT_COSTS):
    driver = run(events, config)
    assert not driver.dead_letters
    assert all(0 <= p.probability <= 1 and math.isfinite(p.expected_saving) for p in driver.predictions)
    assert savings(events, driver.predictions) >= at_least
    assert driver.status.bmpm.alpha > 0.4
    return driver


def test_the_clean_stream_is_easy(clean_savings):
    assert clean_savings > 0.5


@pytest.mark.parametrize("when", [lambda n: n % 20 == 0, lambda n: n < 300], ids=["at times", "at first"])
def test_every_spelling_of_missing_is_the_same(clean_savings, when):
    def stream(blanks):
        return with_field("risk", lambda n, usual: blanks[n % len(blanks)] if when(n) else usual, 340)

    assert probabilities(stream([None, math.nan, "", "N/A", "NaN", ABSENT, None])) == probabilities(
        stream([ABSENT])
    )
    assert_learned(with_field("risk", lambda n, usual: None if when(n) else usual), clean_savings - 0.2)


@pytest.mark.parametrize(
    ("value", "place"),
    [(1e19, 0), (1e19, 60), (-1e200, 0), (math.inf, 60), (10**400, 60)],
    ids=lambda value: str(value)[:8],
)
def test_one_huge_value_spoils_nothing(clean_savings, value, place):
    events = with_field("risk", lambda n, usual: value if n == place else usual)
    events[place]["label"] = 1  # so that it is sure to become a lesson
    assert_learned(events, clean_savings - 0.07)


STRANGE_FIELDS = {
    "constant": lambda n, _: 7,
    "huge constant": lambda n, _: 1e300,
    "huge": lambda n, _: (-1) ** n * 10.0 ** (n * 7 % 300),
    "tiny": lambda n, _: 5e-324 * (n % 3),
    "nearly constant": lambda n, _: 1 + 1e-7 * (n % 2),
    "constant, then not": lambda n, _: 0 if n < 500 else n * 7919 % 1_000 * 1e6,
    "counter": lambda n, _: 1e12 + 1e6 * n,
    "appears late": lambda n, _: ABSENT if n < 500 else n % 7,
    "vanishes": lambda n, _: n % 7 if n < 500 else ABSENT,
    "always null": lambda n, _: None,
    "fresh string": lambda n, _: f"session-{n}",
    "fresh name": lambda n, _: {f"key{n}": n},
    "every type": lambda n, _: [1, "a", None, [1], ["b"], {"c": 2}, True, {}, [], "\0\ud800"][n % 10],
}


@pytest.mark.parametrize("kind", STRANGE_FIELDS)
def test_a_strange_field_does_not_spoil_the_others(clean_savings, kind):
    assert_learned(with_field("extra", STRANGE_FIELDS[kind]), clean_savings - 0.1)


@pytest.mark.parametrize("late", [(0.0, 9.0), ("old", "new")], ids=["number", "category"])
def test_a_late_field_or_a_new_category_is_used(late):
    events = payments(1_200, shift=0)
    for event in events[400:]:
        event["device"] = late[event["label"]]
    predictions = run(events).predictions
    assert savings(events[800:], predictions[800:]) > 0.6


def test_a_number_sent_as_text_is_the_number():
    as_text = [{name: str(value) for name, value in event.items()} for event in payments(100)]
    assert probabilities(as_text) == probabilities(payments(100))


def test_a_word_among_numbers_is_missing_and_later_numbers_are_read(clean_savings):
    events = with_field("risk", lambda n, usual: "abc" if n in (0, 100) else usual)
    assert_learned(events, clean_savings - 0.07)


def test_a_list_of_strings_is_several_categories():
    events = payments(COUNT, shift=0)
    for n, event in enumerate(events):
        event["tags"] = [f"shop{n % 5}", "vpn" if event["label"] else "home", f"day{n % 7}"]
    assert savings(events, run(events).predictions) > 0.6


def test_a_list_counts_by_its_length():
    lists = with_field("items", lambda n, _: [{}, None, []][: n % 4], 100)
    assert probabilities(lists) == probabilities(with_field("items", lambda n, _: n % 4, 100))


@pytest.mark.parametrize("config", ["", 'event.categories = ["city"]\n'], ids=["found", "declared"])
def test_a_category_is_the_same_however_it_is_typed(config):
    def stream(typed):
        events = with_field("city", lambda n, _: typed[n % len(typed)] if n % 3 else "Bern", 100)
        return probabilities(events, config + PAYMENT_COSTS)

    assert stream([" Zürich ", "ZÜRICH", "Zu\u0308rich", "Ｚürich", "Zürich."]) == stream(["Zürich"])


@pytest.mark.parametrize("kind", ["fresh string", "fresh name"])
def test_fresh_strings_and_names_do_not_grow_the_state(kind):
    def size(state):
        if isinstance(state, dict):
            return sum(size(key) + size(value) for key, value in state.items())
        if isinstance(state, list | tuple):
            return sum(map(size, state))
        return len(state) if isinstance(state, bytes | str) else getattr(state, "nbytes", 8)

    def growth(events):
        with Driver(
            'labels.max_waiting = 100\nmodel.voters = ["costing", "bmpm", "linear"]\n' + PAYMENT_COSTS
        ) as driver:
            driver.send(events[:6_000])
            before = size(driver.engine.snapshot())
            driver.send(events[6_000:])
            return size(driver.engine.snapshot()) / before

    assert growth(with_field("extra", STRANGE_FIELDS[kind], 12_000)) < 1.2


def test_any_text_is_scored(clean_savings):
    texts = [
        "",
        "x" * 50_000,
        "请立即汇款" * 50,
        "👩‍💻\0",
        "pay now " * 125_000,
        "!" * 10**6,
        12,
        ["a", 1],
        None,
    ]
    events = with_field("note", lambda n, _: texts[n // 50 % len(texts)] if n % 50 == 0 else "thank you")
    assert_learned(events, clean_savings - 0.1, TEXT)


@pytest.mark.parametrize("words", [("谢谢你的订单", "请立即汇款"), ("спасибо за заказ", "срочно переведите")])
def test_text_in_any_script_is_learned(words):
    events = [event | {"note": words[event["label"]]} for event in payments(500, shift=0)]
    assert savings(events, run(events, TEXT).predictions) > 0.6


@pytest.mark.parametrize(
    "words",
    [(0.0, 1.0), (False, True), ("false", "TRUE"), ("no", "yes"), (-1, 1), ("Normal", "Urgent")],
    ids=str,
)
def test_every_spelling_of_the_labels_teaches_the_same(words):
    config = 'event = { positive = ["Urgent"], negative = ["Normal"] }\n' + PAYMENT_COSTS
    events = with_field("label", lambda n, usual: words[usual], 60)
    assert probabilities(events, config) == probabilities(payments(60))


@pytest.mark.parametrize("label", [2, "maybe", [1], {"value": 1}], ids=str)
def test_any_other_label_is_a_dead_letter(label):
    driver = run(with_field("label", lambda n, usual: label if n == 1 else usual, 3))
    assert [(letter.reason, letter.source) for letter in driver.dead_letters] == [("bad_label", "test@1")]


@pytest.mark.parametrize(
    ("time", "config"),
    [
        ("2026-04-03T02:00:00+02:00", ""),
        ("2026-04-03 00:00", ""),
        (1_775_174_400, ""),
        (1_775_174_400_000, ""),
        ("03/04/2026", 'event.time_format = "%d/%m/%Y"\n'),
    ],
)
def test_times_set_the_clock(time, config):
    assert (
        run(with_field("time", lambda n, _: time, 10), config + PAYMENT_COSTS).status.event_time
        == 1_775_174_400
    )


def test_an_ambiguous_date_needs_its_format():
    (letter,) = run(with_field("time", lambda n, _: "03/04/2026", 1)).dead_letters
    assert (letter.reason, "event.time_format" in letter.detail) == ("bad_time", True)


@pytest.mark.parametrize("place", [0, 1, 30, 59])
def test_an_event_dated_2999_expires_nothing(place):
    events = with_field("time", lambda n, usual: "2999-01-01" if n == place else usual, 60)
    labels = [{"id": event["id"], "label": event["label"]} for event in events]
    status = run([*map(unlabelled, events), *labels]).status
    assert sum(labelled for labelled, _ in status.coverage.values()) == 60
