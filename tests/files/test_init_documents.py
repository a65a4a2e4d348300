"""`init` proposes classes or tags where the label is no yes or no, and its draft runs."""

import json
import random

import pytest

from tests.support.documents import START, TOPICS, tickets
from tests.support.exports import decoded, save

TICKETS = tickets(240)
TAGGED = tickets(300, kind="tags")
NUMBERS = {name: number for number, name in enumerate(TOPICS)}
QUESTIONS = ("urgent", "angry")


@pytest.fixture
def guess(init, tmp_path):
    """Run `init` on the text of each ticket, and the columns that a function gives for it."""

    def guess(columns_of, events=TICKETS, name="export.csv"):
        draw = random.Random(3)
        rows = ({"id": e["id"], "text": e["text"]} | columns_of(e, draw) for e in events)
        return init(save(tmp_path / name, rows))

    return guess


@pytest.mark.parametrize(
    ("name", "value_of"),
    [
        ("label", str),
        ("target", NUMBERS.get),
        ("Assigned Team", str.title),
        ("went_to", str),
        ("label", lambda topic: [topic]),
        ("category", lambda topic: {"billing": "Fraud or scam", "login": "Keys, codes"}.get(topic, topic)),
        ("label", {"billing": "positive", "login": "negative", "delivery": "neutral"}.get),
    ],
)
def test_a_label_with_many_values_gives_classes(guess, tmp_path, name, value_of):
    def columns(event, draw):
        before = {"channel": draw.choice(["mail", "web", "chat"]), "split": draw.choice(["train", "test"])}
        return before | {name: value_of(event["label"])}

    _, config, warnings = guess(columns)
    assert (config.event.label, config.event.outcome, config.tags) == (name, (), {})
    assert ("check event.label" in warnings) == (name in ("Assigned Team", "went_to"))
    keys = decoded(config, tmp_path / "export.csv").labels.tolist()
    assert len(set(keys)) == len({(key, e["label"]) for key, e in zip(keys, TICKETS, strict=True)}) == 3


def test_among_many_classes_only_a_bare_word_means_not_known(guess):
    names = ["pending_transfer", "open account", "Unknown", *(f"intent {number}" for number in range(40))]
    config = guess(lambda _, draw: {"label": draw.choice(names)}).config
    assert (config.event.unlabelled, config.classes is not None) == (("Unknown",), True)


@pytest.mark.parametrize(
    "columns",
    [
        lambda e, draw: {"category": e["label"], "is_spam": draw.randrange(2)},
        lambda e, _: {"label": {"billing": "spam", "login": "ham", "delivery": "hard_ham"}[e["label"]]},
        lambda e, _: {"label": {"billing": 1, "login": 0, "delivery": "unsure"}[e["label"]]},
        lambda e, _: {"priority": {"billing": "Urgent", "login": "Low", "delivery": "Normal"}[e["label"]]},
        lambda e, draw: {"keep": int(e["label"] == "login"), "category": draw.choice("abcd")},
        lambda e, draw: {"amount": draw.uniform(5, 900), "category": e["label"], "bad": draw.randrange(2)},
        lambda e, draw: {f"rater_{n}": int((e["label"] == "login") != (draw.random() < 0.1)) for n in "123"},
    ],
)
def test_a_label_of_yes_or_no_stays_one(guess, columns):
    config = guess(columns).config
    assert (config.classes, config.tags) == (None, {})


@pytest.mark.parametrize(
    "leaks",
    [
        lambda e, _: {"label_id": NUMBERS[e["label"]]},
        lambda e, draw: {"handled_by": f"{e['label']}{draw.randrange(3)}"},
        lambda e, _: {"floor": "upper" if e["label"] == "login" else "lower"},
        lambda e, draw: {f"for_{t}": draw.randint(0, 2) + 3 * (t == e["label"]) for t in TOPICS},
    ],
)
def test_what_gives_the_class_away_is_an_outcome(guess, leaks):
    def columns(event, draw):
        return leaks(event, draw) | {"plan": draw.choice("abc"), "label": event["label"]}

    event = guess(columns).config.event
    assert (event.label, event.outcome) == ("label", tuple(leaks(TICKETS[0], random.Random())))


def test_a_file_that_is_sorted_by_class_draws_a_warning(guess):
    events = sorted(TICKETS, key=lambda event: event["label"])
    assert 'sorted by "label"' in guess(lambda e, _: {"label": e["label"]}, events).warnings


@pytest.mark.parametrize(
    ("file", "columns"),
    [
        ("a.jsonl", lambda tags: {"label": tags}),
        ("a.parquet", lambda tags: {"topics": tags}),
        ("a.csv", lambda tags: {"labels": tags}),
        ("a.csv", lambda tags: {"Tags": "{" + ",".join(tags) + "}"}),
        ("a.csv", lambda tags: {"tags": "|".join(tags) or "[]"}),
        ("a.csv", lambda tags: {tag: int(tag in tags) for tag in QUESTIONS} | {"rude": int("angry" in tags)}),
        ("a.jsonl", lambda tags: {"has_link": True, "angry": "angry" in tags, "hasty": "urgent" in tags}),
    ],
)
def test_a_list_or_columns_of_answers_give_tags(guess, tmp_path, file, columns):
    _, config, _ = guess(lambda event, _: columns(event["label"]), TAGGED, file)
    expected = set(columns([])) - {"has_link"} if len(columns([])) > 1 else set(QUESTIONS)
    assert (set(config.tags), config.event.outcome) == (expected, ())
    assert decoded(config, tmp_path / file).labels.tolist() == [bool(event["label"]) for event in TAGGED]


def test_numbered_tags_with_commas_are_no_decimals(guess, tmp_path):
    numbers = {(): "0", ("urgent",): "1", ("angry",): "10", QUESTIONS: "1,10"}
    config = guess(lambda event, _: {"labels": numbers[tuple(event["label"])]}, TAGGED).config
    answers = map(json.loads, decoded(config, tmp_path / "export.csv").label_details)
    assert [answer["10"] for answer in answers] == ["angry" in event["label"] for event in TAGGED]


def test_tags_with_spaces_between_them_draw_a_warning(guess):
    warnings = guess(lambda event, _: {"tags": " ".join(event["label"]) or "other"}, TAGGED).warnings
    assert "put commas there" in warnings


def test_a_blank_among_lists_draws_a_warning(guess):
    _, config, warnings = guess(lambda event, _: {"tags": ", ".join(event["label"])}, TAGGED)
    assert (set(config.tags), "write [] there" in warnings) == (set(QUESTIONS), True)


@pytest.mark.parametrize(
    ("events", "columns"),
    [
        (TICKETS, lambda label: {"queue": label}),
        (TAGGED, lambda label: {"hasty": int("urgent" in label), "angry": int("angry" in label)}),
    ],
)
def test_classes_and_tags_may_come_in_a_file_of_their_own(init, replay, tmp_path, events, columns):
    path = save(tmp_path / "events.csv", ({k: e[k] for k in ("id", "time", "text")} for e in events))
    rows = ({"ticket_id": e["id"], "closed_at": e["time"] + 900} | columns(e["label"]) for e in events)
    labels = save(tmp_path / "closed.csv", rows)
    text, config, _ = init(path, "--labels", labels)
    assert (config.labels.silence, config.labels.sources[0].time) == ("drop", "closed_at")
    summary, predictions = replay(text, path, "--labels", labels)
    assert (summary["labels"], predictions[0]["time"]) == (len(events), START)
    assert summary["savings"] > 0.4


def test_check_shows_how_classes_and_tags_were_understood(command, tmp_path):
    (tmp_path / "costs.csv").write_text("class,ham,junk,person\nham,0,9,1\nspam,2,0,1\n")
    (tmp_path / "classes.toml").write_text('classes.costs = "costs.csv"')
    status, output, errors = command("check", "classes.toml")
    assert (status, output.splitlines()[1]) == (0, "classes: 2; further actions: junk, person")
    assert "no column for spam" in errors
    (tmp_path / "tags.toml").write_text('[tags]\nrude = {}\nlate.label = "is_late"')
    assert command("check", "tags.toml")[1].splitlines()[1:] == [
        "tag rude: whether the list label holds it",
        "tag late: the field is_late",
    ]


def test_without_a_text_it_says_how_to_flag_one_class_instead(init, tmp_path):
    rows = ({"size": number % 17, "class": number % 3} for number in range(90))
    _, config, warnings = init(save(tmp_path / "export.csv", rows))
    assert (config.classes is not None, "To flag just one instead" in warnings) == (True, True)
