"""streamcost replay: outputs, late labels, and state."""

import json

import pytest

from streamcost.cli import main
from tests.support.streams import PAYMENT_COSTS, payments, unlabelled


@pytest.fixture
def replay(tmp_path):
    def write(name, records):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return str(tmp_path / name)

    def command(events, config="", labels=None, state=False, status=0):
        (tmp_path / "c.toml").write_text(config + PAYMENT_COSTS)
        predictions, summary = tmp_path / "p.jsonl", tmp_path / "s.json"
        arguments = ["replay", str(tmp_path / "c.toml"), write("events.jsonl", events)]
        arguments += ["--predictions", str(predictions), "--summary", str(summary)]
        arguments += ["--labels", write("labels.jsonl", labels)] if labels else []
        arguments += ["--state", str(tmp_path / "state")] * state
        assert main(arguments) == status
        lines = predictions.read_text().splitlines()
        return list(map(json.loads, lines)), None if status else json.loads(summary.read_text())

    return command


def assert_labels_came_after(predictions, minutes):
    """Events are a minute apart, and every one of a short stream becomes a lesson."""
    lags = [index - prediction["model_version"] for index, prediction in enumerate(predictions)][
        minutes + 20 :
    ]
    assert minutes - 1 <= min(lags) <= max(lags) < minutes + 20


def test_the_summary_agrees_with_the_predictions(replay, capsys):
    events = payments(500)
    predictions, summary = replay(events)
    spent = sum(
        5 if p["flag"] else e["amount"] * e["label"] for e, p in zip(events, predictions, strict=True)
    )
    assert summary["spent"] == pytest.approx(spent)
    assert summary["flagged"] == sum(prediction["flag"] for prediction in predictions)
    assert summary["typical_costs"]["false_alarm"] == 5
    assert f"{spent:.2f}" in capsys.readouterr().out


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_delay_holds_each_label_back(replay, with_ids):
    events = [event if with_ids else event | {"id": None} for event in payments(400)]
    predictions, summary = replay(events, '[labels]\ndelay = "100m"\n')
    assert_labels_came_after(predictions, minutes=100)
    assert predictions[7]["id"] == ("t7" if with_ids else 7)
    assert (summary["label_delay"], summary["unlabelled_share"]) == ("100m after their event", 0)


def test_one_event_from_2999_releases_no_label(replay):
    events = payments(400)
    events[200]["time"] = "2999-01-01"
    assert_labels_came_after(replay(events, '[labels]\ndelay = "100m"\n')[0], minutes=100)


def test_label_time_says_when_each_label_arrives(replay):
    events = [event | {"known": event["time"] + 3_000} for event in payments(400)]
    predictions, summary = replay(events, '[event]\nlabel_time = "known"\n')
    assert_labels_came_after(predictions, minutes=50)
    assert "'known'" in summary["label_delay"]


def test_labels_from_an_unsorted_second_file_arrive_by_their_times(replay):
    events = payments(400)
    labels = [{"id": e["id"], "label": e["label"], "time": e["time"] + 3_000} for e in events[:380]]
    predictions, summary = replay(map(unlabelled, events), labels=labels[::-1])
    assert_labels_came_after(predictions, minutes=50)
    assert summary["unlabelled_share"] == pytest.approx(0.05)


def test_a_delay_without_times_is_a_config_error(replay, capsys):
    replay([{"amount": 5, "label": 1}], '[labels]\ndelay = "1d"\n', status=2)
    assert "labels.delay needs event times" in capsys.readouterr().err


def test_two_files_into_one_state_equal_one_file(replay):
    events = payments(500)
    assert replay(events[:333], state=True)[0] + replay(events[333:], state=True)[0] == replay(events)[0]


def test_the_same_file_twice_teaches_nothing_twice(replay):
    events = [event | {"id": None} for event in payments(200)]
    _, first = replay(events, state=True)
    predictions, second = replay(events, state=True)
    assert (predictions, second["lessons"], second["spent"]) == ([], first["lessons"], first["spent"])
    assert any("200 records were skipped" in note for note in second["notes"])


def test_a_file_that_has_grown_is_read_on_and_one_that_differs_is_refused(replay, capsys):
    events = payments(60)
    replay(events[:20], state=True)
    assert [p["id"] for p in replay(events[:40], state=True)[0]] == [e["id"] for e in events[20:40]]
    replay(events[:1] + events[10:], state=True, status=1)
    assert "went on differently" in capsys.readouterr().err


def test_a_file_out_of_time_order_is_reported(replay):
    events = payments(50)
    by_customer = [event for customer in range(10) for event in events[customer::10]]
    assert any("not in time order" in warning for warning in replay(by_customer)[1]["warnings"])
    assert not replay(payments(50))[1]["warnings"]


def test_an_output_cannot_overwrite_the_input(tmp_path, capsys):
    (config := tmp_path / "c.toml").touch()
    (events := tmp_path / "e.jsonl").write_text("{}")
    assert main(["replay", str(config), str(events), "--predictions", str(events)]) == 2
    assert events.read_text() == "{}"
    assert "would overwrite" in capsys.readouterr().err


def test_a_delay_holds_back_label_records_too(replay):
    stream = [r for e in payments(200) for r in (unlabelled(e), {"id": e["id"], "label": e["label"]})]
    assert_labels_came_after(replay(stream, '[labels]\ndelay = "100m"\n')[0], minutes=100)


def test_bad_labels_do_not_stop_a_replay_of_good_events(replay):
    events = payments(20)
    _, summary = replay(events, labels=[{"id": event["id"], "label": "pending"} for event in events * 2])
    assert (summary["events"], summary["dead_letters"]) == (20, {"bad_label": 40})
