import numpy as np
import pytest

from streamcost.config import config_of
from streamcost.engine.labels.change import questions_of
from streamcost.engine.labels.scored import SCORED
from streamcost.errors import ConfigError
from streamcost.events.labels import tag_key
from streamcost.model.rows import converted
from tests.support.daemon import as_toml
from tests.support.documents import COMMON, START, TAGGED, spent_on, tickets, toml_of
from tests.support.streams import Driver, QuickDriver, quick_run, unlabelled

OWN_FIELDS = {"urgent": {"label": "is_urgent"}, "angry": {"label": "is_angry"}}


def positives(driver):
    tags = driver.status.money.tags
    return {name: money.ours.true_positives + money.ours.false_negatives for name, money in tags.items()}


def labelled(driver):
    return {
        name: m.ours.flags + m.ours.false_negatives + m.ours.true_negatives
        for name, m in driver.status.money.tags.items()
    }


@pytest.mark.parametrize(
    ("label", "urgent", "angry"),
    [
        (["angry", "other"], 0, 1),
        ([], 0, 0),
        ("Urgent", 1, 0),
        ("urgent, angry", 1, 1),
        ("angry|urgent", 1, 1),
        ("['angry']", 0, 1),
        ("['urgent' 'angry']", 1, 1),
        ('c("angry", "other")', 0, 1),
        ("other;urgent, angry", 1, 1),
        ("<other><angry>", 0, 1),
        ("[]", 0, 0),
        ("not urgent", 0, 0),
    ],
)
def test_a_list_answers_every_tag_however_it_is_written(label, urgent, angry):
    driver = quick_run([{"text": "hello", "label": label}], toml_of("tags"))
    assert (positives(driver), labelled(driver)) == (
        {"urgent": urgent, "angry": angry},
        {"urgent": 1, "angry": 1},
    )


@pytest.mark.parametrize("label", [None, "", "N/A", "NA", "pending", ["pending"]])
def test_a_blank_or_an_unlabelled_word_answers_none(label):
    driver = quick_run(
        [{"text": "hello", "label": label}], toml_of("tags", event={"unlabelled": ["pending"]})
    )
    assert (len(driver.predictions), labelled(driver)) == (1, {"urgent": 0, "angry": 0})


@pytest.mark.parametrize("label", ["kids' toys|Food, drink", """["kids' toys" 'Food, drink']"""])
def test_a_name_with_a_comma_or_an_apostrophe_stays_whole_in_a_list(label):
    tags = """tags = { Food = {}, "kids' toys" = {}, "Food, drink" = {} }"""
    config = f"{tags}\ncosts = {{ false_negative = 5, false_positive = 1 }}"
    driver = quick_run([{"text": "hello", "label": label}], config)
    assert positives(driver) == {"Food": 0, "kids' toys": 1, "Food, drink": 1}


def test_a_list_of_0s_and_1s_is_refused():
    [letter] = quick_run([{"text": "hello", "label": [0, 1, 0]}], toml_of("tags")).dead_letters
    assert "names no tag" in letter.detail


def test_a_label_may_have_the_fields_of_only_some_tags_and_leaves_the_others_as_they_are():
    with QuickDriver(as_toml(TAGGED | {"event": {"text": ["text"]}, "tags": OWN_FIELDS})) as driver:
        driver.send([{"id": "a", "text": "hello"}, {"id": "a", "is_urgent": "yes"}])
        assert labelled(driver) == {"urgent": 1, "angry": 0}
        driver.send([{"id": "a", "is_angry": 0, "is_urgent": ""}, {"id": "a", "is_angry": "maybe"}])
        assert (labelled(driver), positives(driver)) == ({"urgent": 1, "angry": 1}, {"urgent": 1, "angry": 0})
        assert (len(driver.predictions), driver.status.tally["reversed_labels"]) == (1, 0)
        assert [(letter.reason, letter.detail[:19]) for letter in driver.dead_letters] == [
            ("bad_label", "'is_angry': 'maybe'")
        ]


def test_the_fields_of_tags_are_no_features():
    events = [
        {"text": "the same words", "is_urgent": index % 3 == 0, "is_angry": index * 7 % 5 == 0}
        for index in range(300)
    ]
    with QuickDriver(as_toml(TAGGED | {"event": {"text": ["text"]}, "tags": OWN_FIELDS})) as driver:
        driver.send(events)
        yes, no = driver.score([events[0], events[1]])
    assert yes.tags == no.tags


def test_the_event_is_flagged_if_any_tag_is_and_stands_to_save_their_sum():
    driver = quick_run(tickets(300, kind="tags"), toml_of("tags"))
    for prediction in driver.predictions:
        flagged = [tag.expected_saving for tag in prediction.tags.values() if tag.flag]
        assert (prediction.flag, prediction.action) == (bool(flagged), "flag" if flagged else "pass")
        assert not flagged or prediction.expected_saving == pytest.approx(sum(flagged))
    assert {sum(tag.flag for tag in p.tags.values()) for p in driver.predictions} == {0, 1, 2}


def test_the_total_is_against_the_cheaper_fixed_answer_of_each_tag():
    money = quick_run(
        tickets(300, kind="tags"), toml_of("tags", tags={"angry": {"false_negative": 1}})
    ).status.money
    urgent, angry = (each.ours for each in money.tags.values())
    assert (urgent.always < urgent.never, angry.never < angry.always) == (True, True)
    assert money.ours.saved == pytest.approx(urgent.always + angry.never - urgent.spent - angry.spent)


def test_each_tag_has_its_own_budget_and_recall_target():
    tags = {"urgent": {"max_flag_rate": 0.05}, "angry": {"min_recall": 0.99, "false_negative": 0.01}}
    driver = quick_run(events := tickets(600, kind="tags"), toml_of("tags", tags=tags))
    assert 15 <= sum(p.tags["urgent"].flag for p in driver.predictions) <= 30
    assert "budget" in {p.tags["urgent"].decided_by for p in driver.predictions}
    caught = [
        p.tags["angry"].flag for e, p in zip(events, driver.predictions, strict=True) if "angry" in e["label"]
    ]
    assert np.mean(caught[10:]) > 0.95


@pytest.mark.slow
def test_tags_that_are_reported_by_sources_of_their_own_learn_silence_as_no():
    sources = [{"topic": "escalations", "value": "urgent"}, {"topic": "complaints", "value": "angry"}]
    events = tickets(1_000, kind="tags")
    with QuickDriver(
        toml_of("tags", labels={"silence": "negative", "wait": "1d", "sources": sources})
    ) as driver:
        for start in range(0, len(events), 10):
            driver.send(list(map(unlabelled, events[start : start + 10])))
            for source in driver.config.labels.sources:
                due = [
                    e for e in events[max(start - 20, 0) : max(start - 10, 0)] if source.value in e["label"]
                ]
                driver.send([{"id": event["id"]} for event in due], labels=source)
        booked = int(labelled(driver)["urgent"])
        assert booked > 800
        assert driver.status.ours.spent == pytest.approx(
            spent_on(events[:booked], driver.predictions[:booked])
        )
    for tag in ("urgent", "angry"):
        expected = np.mean([p.tags[tag].probability for p in driver.predictions[500:]])
        assert expected == pytest.approx(np.mean([tag in e["label"] for e in events[500:]]), abs=0.04)


def test_a_tag_can_be_added_and_taken_out_and_put_back_with_what_it_knew(tmp_path):
    only_angry, probe = as_toml(TAGGED | {"tags": {"angry": {}}}), {"text": "awful asap"}
    events = tickets(400, kind="tags")
    with QuickDriver(only_angry, tmp_path) as driver:
        driver.send([*events[:100], *map(unlabelled, events[100:110])])
        driver.restart(toml_of("tags"))
        driver.send(
            [{"id": event["id"], "label": event["label"]} for event in events[100:110]] + events[110:]
        )
        assert labelled(driver) == {"urgent": 290, "angry": 400}
        [before] = driver.score([probe])
        driver.restart(only_angry)
        assert list(driver.score([probe])[0].tags) == ["angry"]
        driver.restart(toml_of("tags"))
        assert driver.score([probe]) == [before]
        assert before.tags["urgent"].flag


def test_the_rows_of_tags_are_converted_with_their_events():
    with Driver(toml_of("tags")) as driver:
        driver.send([{"id": "a", "time": START, "text": "hello", "label": ["angry"]}])
        [(*_, body)] = (event := driver.store.waiting.get(["a"])).encode()
        older = np.dtype([(name, SCORED[name]) for name in SCORED.names if name != "table"])
        rows = converted(np.frombuffer(body, SCORED, 3), older, {})
        formats = driver.store.waiting._formats
        formats._dtypes[99] = older
        assert formats.updated(rows.tobytes() + body[3 * SCORED.itemsize :], 99) == body
    assert questions_of(event)[0].rows[["tag", "label"]].tolist() == [
        (tag_key("urgent"), 0),
        (tag_key("angry"), 1),
    ]


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"classes": {}}, "two kinds of question"),
        ({"tags": {"a": {}, "A ": {}}}, "tags.a is there twice"),
        ({"tags": {"a": {"max_flags": 5}}}, "tags.a.max_flags and tags.a.per go together"),
        (
            {"tags": {"a": {"label": "x", "false_negative": "x"}}},
            "tags.a.false_negative uses 'x', which is known only",
        ),
        (
            {"tags": {"a": {"label": "text"}}},
            "event.features holds 'text', which is known only with the label",
        ),
        ({"tags": {"a": {"lable": "x"}}}, "did you mean 'label'"),
        ({"baselines": {"old": "x"}}, r"\[baselines\] is for a stream with one question"),
        ({"labels": {"silence": "drop", "sources": [{"topic": "t", "value": 1}]}}, "a value names a tag"),
    ],
)
def test_a_config_that_cannot_work_names_the_cause(sections, message):
    with pytest.raises(ConfigError, match=message):
        config_of(COMMON | {"tags": {"a": {}}} | sections)
