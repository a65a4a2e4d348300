"""Decoding a few records, and replaying a few files, under a config that is given as text."""

import csv
import json

from streamcost.cli import main
from streamcost.config import parse_config
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record

FLAT_COSTS = "\n[costs]\nfalse_negative = 6\nfalse_positive = 1\n"


def in_kafka(value, offset=0, topic="events", **parts):
    content = json.dumps(value).encode() if isinstance(value, dict) else value
    return Record(f"{topic}[0]", offset, content, in_kafka=True, **parts)


def decoded(config, values):
    """`values` are records, or dicts that stand for records of Kafka."""
    records = [value if isinstance(value, Record) else in_kafka(value, n) for n, value in enumerate(values)]
    return Decoder(parse_config(config if "[costs]" in config else config + FLAT_COSTS)).decode(records)


def kinds(batch):
    def kind(row):
        if batch.faults[row]:
            return batch.faults[row].reason
        return (
            "event"
            if batch.scorable[row]
            else "skipped"
            if batch.skipped[row]
            else f"label {batch.labels[row]}"
        )

    return [kind(row) for row in range(len(batch))]


def features(batch, row=0):
    layout = batch.blocks[row].layout
    return {layout.names[place] for place in layout.keys}


def write(path, rows):
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return str(path)


def replayed(folder, config, rows, name="events.jsonl", **labels):
    """The summary, with the predictions in it. `labels` are the rows of label files, by their topics."""
    (folder / "c.toml").write_text(config)
    arguments = ["replay", str(folder / "c.toml"), write(folder / name, rows)]
    arguments += ["--summary", str(folder / "s.json"), "--predictions", str(folder / "p.jsonl")]
    for topic, some in labels.items():
        arguments += ["--labels", write(folder / f"{topic}.csv", some)]
    assert main(arguments) == 0
    predictions = list(map(json.loads, (folder / "p.jsonl").read_text().splitlines()))
    return json.loads((folder / "s.json").read_text()) | {"predictions": predictions}
