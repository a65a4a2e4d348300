"""From a user's file to a result, through the commands."""

import csv
import datetime
import gzip
import io
import json
import logging
from collections import namedtuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamcost import cli
from tests.support.streams import PAYMENT_COSTS, payments

pytestmark = pytest.mark.slow

Result = namedtuple("Result", "returncode stdout stderr")

CONFIG = 'event.text = ["note"]\nlabels.delay = "1h"\n' + PAYMENT_COSTS
EVENTS = [
    event
    | {
        "time": datetime.datetime(2026, 3, 12) + datetime.timedelta(minutes=20 * n),
        "amount": round(event["amount"] * 20, 2),
        "noise": None if n % 9 == 0 else event["noise"],
        "gift": n % 3 == 0,
        "note": "très urgent; payez" if event["label"] else 'merci, "Zoé"',
    }
    for n, event in enumerate(payments(200))
]


def as_csv(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row, default=str, ensure_ascii=False) + "\n" for row in rows)


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


def european(event):
    swap = str.maketrans(".,", ",.")
    row = {
        name: str(value).translate(swap) if type(value) is float else value for name, value in event.items()
    }
    row |= {"time": f"{event['time']:%d.%m.%Y %H:%M}", "amount": f"{event['amount']:,.2f} €".translate(swap)}
    return {f"{name.title()} ": value for name, value in row.items()}


def american(event):
    row = event | {"time": f"{event['time']:%m/%d/%y %I:%M %p}", "amount": f"${event['amount']:,.2f}"}
    return dict(reversed((row | {"label": "Yes" if event["label"] else "No"}).items()))


FORMS = {
    "CSV": as_csv(EVENTS).encode(),
    "European spreadsheet": ("Zahlungen;;\r\n\r\n" + as_csv(list(map(european, EVENTS)), ";")).encode(
        "cp1252"
    ),
    "American spreadsheet": as_csv(list(map(american, EVENTS)), "\t").encode("utf-16"),
    "gzipped array": gzip.compress(json.dumps(EVENTS, default=str, indent=1).encode("utf-8-sig")),
    "Parquet": as_parquet(EVENTS),
}


@pytest.fixture
def streamcost(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, on a file with the given content."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)

    def streamcost(command, content, config=CONFIG, *options, name="export"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        (tmp_path / "stream.toml").write_text(config, "utf-8")
        status = cli.main([command, *([name] if command == "init" else ["stream.toml", name]), *options])
        return Result(status, *capsys.readouterr())

    return streamcost


def test_every_form_gives_the_predictions_of_the_clean_file(streamcost):
    def predictions(content):
        result = streamcost("replay", content, CONFIG, "--predictions", "-")
        rows = map(json.loads, result.stdout.splitlines())
        return [(row["id"], row["flag"], row["probability"]) for row in rows]

    clean = predictions(as_lines(EVENTS))
    assert (len(clean), {flag for _, flag, _ in clean}) == (len(EVENTS), {False, True})
    for form, content in FORMS.items():
        assert predictions(content) == clean, form


def test_two_commands_lead_from_an_export_to_savings(streamcost):
    export = FORMS["European spreadsheet"]
    result = streamcost("replay", export, streamcost("init", export).stdout, "--summary", "-")
    summary = json.loads(result.stdout)
    assert (summary["events"], summary["dead_letters"]) == (len(EVENTS), {})
    assert summary["savings"] > 0.3


def test_a_damaged_workbook_gets_one_message(streamcost):
    result = streamcost("replay", b"PK\x03\x04", name="export.xlsx")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "damaged or cut short" in result.stderr


@pytest.mark.parametrize(
    ("config", "nearest"),
    [
        (PAYMENT_COSTS.replace("amount", "amuont"), "amount"),
        ('event.features = ["rsik"]\n' + PAYMENT_COSTS, "risk"),
    ],
)
def test_a_misspelt_field_stops_the_replay_early_and_names_the_nearest(streamcost, config, nearest):
    result = streamcost("replay", as_lines(payments(8_000)), config, "--dead-letters", "-")
    assert result.returncode == 1
    assert f"did you mean {nearest!r}" in result.stderr
    assert len(result.stdout.splitlines()) < 5_000


def test_without_positives_the_money_is_shown(streamcost):
    result = streamcost("replay", as_lines(payments(100, rate=0)), PAYMENT_COSTS, "--summary", "-")
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("spent", "never", "always", "savings")] == [0, 0, 500, None]
    assert "500" in result.stderr
    assert "nan" not in result.stderr.lower()


def test_a_model_worse_than_flagging_nothing_shows_its_loss(streamcost):
    events = payments(300)
    for event in events[:40]:
        event["amount"], event["label"] = 6, 1
    for event in events[40:]:
        event["label"] = 0
    result = streamcost("replay", as_lines(events), PAYMENT_COSTS, "--summary", "-")
    summary = json.loads(result.stdout)
    assert summary["saved"] == pytest.approx(240 - summary["spent"])
    assert summary["saved"] < 0
    assert "Lost" in result.stderr


def test_the_users_text_stays_text(streamcost):
    odd = '<script>"[bold red]\nERROR \x1b[2J'
    events = [event | {odd: odd if event["label"] else "plain"} for event in payments(400, shift=0)]
    events[5]["amount"] = odd
    result = streamcost("replay", as_lines(events), PAYMENT_COSTS, "--predictions", "-")
    causes = [cause for line in result.stdout.splitlines() for cause in json.loads(line)["reasons"]]
    assert (odd, odd) in {(cause["field"], cause.get("value")) for cause in causes}
    assert '<script>"[bold red]\\nERROR \\x1b[2J' in result.stderr
    assert "\x1b" not in result.stderr
