"""Runs the commands of the two tutorials as they stand on their pages."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.operations import output_of

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def blocks(name, language):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.S | re.M)


def shape(text):
    """The text without its figures and padding, which may differ between machines."""
    return re.sub(r"\s+", " ", re.sub(r"-?\d[\d,.]*", "0", text)).strip()


def follow(name, folder):
    """Run a page's commands, check that they print what it shows, and give their output."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "COLUMNS": "120"}
    output = output_of("sh", "-ec", "".join(blocks(name, "sh")), cwd=folder, env=environment)

    shown = [line for block in blocks(name, "text") for line in block.splitlines() if line.strip() != "..."]
    assert shown
    assert [line for line in shown if shape(line) not in shape(output)] == []
    return output


def test_the_tutorial_leads_from_an_export_to_an_explained_flag(tmp_path):
    output = follow("tutorial.md", tmp_path)
    assert output.lower().count("warning") == 1  # That of `init`, which the page shows.

    saved = dict(re.findall(r"^ +(streamcost|vendor_decision \(estimate\)) +[\d,]+ +([\d,]+) ", output, re.M))
    assert len(saved) == 2  # The pattern takes no minus sign.
    assert saved["streamcost"] in (tmp_path / "report.html").read_text(encoding="utf-8")

    guess, config = (tomllib.loads((tmp_path / name).read_text()) for name in ("guess.toml", "stream.toml"))
    assert config["costs"] == {"false_negative": "amount", "false_positive": 5, "true_positive": 5}
    assert (guess["history"]["keys"], guess["labels"]["silence"]) == (["card", "terminal"], "negative")
    assert [source["kind"] for source in guess["labels"]["sources"]] == ["report", "verdict"]

    predictions = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    assert len(predictions) == 1_500
    assert predictions[0]["ready"]
    assert predictions[-1]["model_version"] > predictions[0]["model_version"]
    assert (tmp_path / "dead.jsonl").read_text() == ""


def test_the_tutorial_for_documents_routes_tags_and_asks(tmp_path):
    output = follow("tutorial-documents.md", tmp_path)
    assert output.lower().count("warning") == 1  # That of `init`, which the page shows.
    assert len(re.findall(r"^Saved [1-9]", output, re.M)) == 3

    predictions = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    assert (len(predictions), predictions[0]["ready"]) == (200, True)
    assert {"person", "billing", "delivery"} <= {prediction["action"] for prediction in predictions}
    asked = [prediction["id"] for prediction in predictions if prediction["ask"]]
    assert 0 < len(asked) <= 0.05 * len(predictions)
    assert re.findall(r"^t\d+$", output, re.M) == asked
    assert (tmp_path / "dead.jsonl").read_text() == ""
