import json

import pytest

from streamcost.cli import main
from tests.support.streams import PAYMENT_COSTS


@pytest.fixture
def report(tmp_path):
    """Replays records, and gives the path of the report and the summary."""

    def replay(records, config=PAYMENT_COSTS, *options, name="events.jsonl"):
        events, page, summary = tmp_path / name, tmp_path / "report.html", tmp_path / "summary.json"
        events.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        (tmp_path / "config.toml").write_text(config)
        arguments = [tmp_path / "config.toml", events, "--report", page, "--summary", summary, *options]
        assert main(["replay", *map(str, arguments)]) == 0
        return page, json.loads(summary.read_text())

    return replay
