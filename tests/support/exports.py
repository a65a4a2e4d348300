"""Writes rows as the files that companies export."""

import csv
import datetime
import json
import random
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from streamcost.events.batch import Batch
from streamcost.events.decoder import Decoder
from streamcost.files import open_records


def save(path, rows):
    """The format goes by the name's ending."""
    rows = list(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    else:
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows), "utf-8")
    return path


def orders(count=120):
    """Payments, four hours apart, of which every tenth is a fraud that is reported three days later."""
    draw = random.Random(0)
    for number in range(count):
        time = datetime.datetime(2026, 1, 5, 9) + datetime.timedelta(hours=4 * number)
        yield Order(number, time, round(draw.uniform(5, 500), 2), number % 10 == 3)


class Order(NamedTuple):
    number: int
    time: datetime.datetime
    amount: float
    is_fraud: bool

    @property
    def reported(self):
        return self.time + datetime.timedelta(days=3)


def decoded(config, path, labels=None):
    """What the engine is given for a small file."""
    with open_records(path, config, labels=labels) as file:
        return Batch.concatenate(list(map(Decoder(config).decode, file.batches())))
