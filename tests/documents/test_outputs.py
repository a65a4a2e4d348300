"""What a stream with classes or tags shows: in the terminal, the report, the metrics and over the wire."""

import json
import re

import msgspec
import pytest

from streamcost.events.records import Cause, Prediction, TagPrediction
from streamcost.kafka.clients.base import Message
from streamcost.kafka.oversize import shortened_prediction
from streamcost.report.wording import money
from streamcost.serve.question_metrics import NAMED_CLASSES
from tests.support.daemon import RunningDaemon, as_toml, write_config
from tests.support.documents import COMMON, TABLE, label_of, settings_of, spent_on, tickets, toml_of
from tests.support.operations import output_of, post, served
from tests.support.payments import write_lines
from tests.support.streams import Driver, unlabelled

HTTP = {"listen": "127.0.0.1:0"}
ODD_NAME = '<u>"odd"\\ {{ 7 * 7 }}'


@pytest.fixture
def replayed(tmp_path, command):
    """Replays events, and gives what was printed, the summary, and the report's path."""

    def replay(events, settings):
        write_lines(file := tmp_path / "events.jsonl", events)
        summary, page = tmp_path / "summary.json", tmp_path / "report.html"
        printed = command(
            "replay", write_config(tmp_path, **settings), file, "--summary", summary, "--report", page
        )
        return printed, json.loads(summary.read_text()), page

    return replay


@pytest.fixture
def visit(browser):
    with browser.new_context(offline=True, viewport={"width": 360, "height": 700}) as context:
        page = context.new_page()
        yield lambda path: page.goto(path.as_uri()) and page


def cells(page, table):
    return [row.locator("th, td").all_inner_texts() for row in page.locator(f"{table} tbody tr").all()]


def drawn(page):
    return set(page.evaluate("[...document.images].filter(i => i.naturalWidth).map(i => i.parentElement.id)"))


@pytest.mark.slow
def test_the_report_of_classes_has_the_dearest_confusions_and_their_names_stay_text(replayed, visit):
    events = [e | {"label": e["label"].replace("login", ODD_NAME)} for e in tickets(400)]
    printed, summary, path = replayed(events, COMMON | {"classes": {}})
    classes, page = summary["classes"], visit(path)

    assert f"Saved {money(summary['saved'])} " in printed
    assert f"against always choosing {classes['fixed_action']}" in printed
    assert page.inner_text("h1") == f"This would have saved {money(summary['saved'])}"
    expected = [
        [c["label"], c["action"], f"{c['events']:.0f}", money(c["spent"])] for c in classes["confusions"]
    ]
    assert [row[:4] for row in cells(page, "#confusions")] == expected
    assert ODD_NAME in [row[0] for row in cells(page, "#classes")]
    labels = {event["id"]: event["label"] for event in events}
    mistakes = cells(page, "#wrong_classes")
    assert len(mistakes) == 10
    assert all(labels[key] == label != action for key, _, label, action, *_ in mistakes)
    assert "“parcel” in text, for delivery" in page.inner_text("#causes")
    assert drawn(page) == {"cost", "accuracy", "calibration"}
    assert not page.locator("u").count()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_the_report_of_tags_has_each_against_its_own_fixed_answer(replayed, visit):
    printed, summary, path = replayed(tickets(300, kind="tags"), settings_of("tags"))
    tags, page = summary["tags"], visit(path)

    assert [own["always"] < own["never"] for own in tags.values()] == [True, True]
    assert [row[:3] for row in cells(page, "#tags")] == [
        [name, money(own["spent"]), money(own["saved"])] for name, own in tags.items()
    ]
    assert all(re.search(rf"{name} +{money(own['spent'])} ", printed) for name, own in tags.items())
    assert {row[2] for row in cells(page, "#misses")} <= set(tags)
    assert "“asap” in text, for urgent" in page.inner_text("#causes")
    assert {"saved", "calibration", "saved_by_flags"} <= drawn(page)
    assert not page.locator("#frontier").count()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_without_labels_nothing_is_claimed(kind, replayed):
    printed, _, path = replayed(list(map(unlabelled, tickets(20))), settings_of(kind))
    assert "nothing to cost" in printed
    assert "the saving is unknown" in path.read_text()


def test_the_metrics_of_classes_agree_with_a_count_by_hand():
    events = tickets(200)
    with Driver(toml_of("classes", http=HTTP)) as driver, served(driver) as client:
        predictions = driver.send(events)
        assert output_of("promtool", "check", "metrics", input=client.get("/metrics").text) == ""
        for name in TABLE:
            own = [(e, p) for e, p in zip(events, predictions, strict=True) if e["label"] == name]
            assert client.metric("class_events", **{"class": name}) == len(own)
            assert client.metric("class_right", **{"class": name}) == sum(p.action == name for _, p in own)
            assert client.metric("class_spent", **{"class": name}) == spent_on(*zip(*own, strict=True))
        assert client.metric("actions_total", action="person") == sum(p.flag for p in predictions) > 0
        assert client.metric("ledger_reference", kind="own") == 200  # A person for each.
        assert client.metric("ledger_spent", kind="own") == spent_on(events, predictions)
        assert client.metric("expected_saved", bound="value") is None


def test_classes_from_labels_make_a_bounded_number_of_series_without_personal_data():
    events = [{"id": n, "text": f"w{n}", "label": f"team{n}"} for n in range(NAMED_CLASSES + 30)]
    events[0]["label"] = "ann.lee@example.com"
    with Driver(as_toml(COMMON | {"classes": {}, "http": HTTP})) as driver, served(driver) as client:
        driver.send(events)
        [family] = [each for each in client.families() if each.name == "streamcost_class_events"]
        assert len(family.samples) == NAMED_CLASSES + 1
        assert sum(sample.value for sample in family.samples) == len(events)
        assert "ann.lee" not in client.get("/metrics").text


def test_a_prediction_that_is_too_large_loses_the_reasons_of_its_tags():
    reasons = (Cause("text", 1.0, text="x" * 2_000),)
    tags = {
        "big": TagPrediction(True, 0.9, 1.0, True, "cost", reasons),
        "small": TagPrediction(False, 0.1, -1.0, True, "cost"),
    }
    prediction = Prediction("a", True, 0.9, 1.0, True, "cost", 1, False, "test", reasons, tags=tags)
    message = Message(topic="out", key=b"a", value=msgspec.json.encode(prediction), source="in[0]@0")

    shorter, letter = shortened_prediction(message, 1_000)
    assert shorter.size <= 1_000
    assert json.loads(shorter.value)["tags"]["big"] == {
        "flag": True, "probability": 0.9, "expected_saving": 1.0, "ready": True, "decided_by": "cost",
    }  # fmt: skip
    assert "the reasons for 'big'" in letter.detail


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_a_daemon_on_kafka_books_labels_from_its_topic_and_from_http_across_a_kill(kind, broker, tmp_path):
    events, kafka = tickets(240, kind=kind), broker.kafka_section()
    config = write_config(tmp_path, kafka=kafka, **settings_of(kind, http=HTTP | {"ingest": True}))
    with RunningDaemon(config) as daemon:
        broker.write(kafka["events"], [*events[:200], *map(unlabelled, events[200:220])])
        daemon.until(lambda: daemon.metric("events_total") == 220)
        answers = post(daemon, "/events", list(map(unlabelled, events[220:]))).json
        assert post(daemon, "/labels", list(map(label_of, events[200:230]))).status == 200
    with RunningDaemon(config) as daemon:
        broker.write(kafka["events"], list(map(label_of, events[230:])))
        questions = 2 if kind == "tags" else 1
        daemon.until(lambda: daemon.metric("coverage_labelled_events") == 240 * questions)
        spent = daemon.metric("ledger_spent", kind="own")
        daemon.stop()

    published = {each["id"]: each for each in broker.read(kafka["predictions"])}
    assert [published[event["id"]] for event in events[220:]] == answers
    assert spent == spent_on(events, [msgspec.convert(published[e["id"]], Prediction) for e in events])
