"""Generated columns, and the monitors driven over them without an engine."""

import numpy as np

from streamcost.config import parse_config
from streamcost.engine.labels.settlement import TALLIES
from streamcost.engine.ledger.coverage import Coverage
from streamcost.engine.outputs import EventsScored, Outputs, Progress
from streamcost.events.decoder import Decoder
from streamcost.events.table import Table, TableRecords
from streamcost.monitor.monitors import Monitors
from streamcost.state import codec

START, HOUR, DAY = 1_767_571_200, 3_600, 86_400
"""The streams start on a Monday, at midnight."""
COSTS = "\n[costs]\nfalse_negative = 20\nfalse_positive = 1\n"
CONFIG = f"""
[event]
text = ["memo"]
categories = ["shop"]
[history]
keys = ["card"]
{COSTS}"""
STEP = 500
_TALLY = dict.fromkeys(TALLIES, 0)


def columns(count, seconds_apart=30.0, seed=0):
    """Steady events with a field of each sort. `log_odds` is no field, but stands for a model's scores."""
    rng = np.random.default_rng(seed)
    return {
        "id": np.arange(count),
        "time": START + np.arange(count) * seconds_apart,
        "amount": rng.lognormal(4, 1, count).round(2),
        "balance": rng.normal(0, 500, count).round(2),
        "refund": rng.lognormal(3, 1, count).round(2) * (rng.random(count) < 0.3),
        "country": rng.choice(["FR", "DE", "NL", "ES"], count).tolist(),
        "shop": rng.integers(1, 40, count),
        "is_new": rng.integers(0, 2, count),
        "coupon": rng.choice([None, "a", "b", "c"], count, p=[0.7, 0.1, 0.1, 0.1]).tolist(),
        "card": [f"c{each}" for each in rng.integers(0, 900, count)],
        "memo": [f"order {each}" for each in rng.integers(0, 50, count)],
        "log_odds": rng.normal(-4, 1, count),
    }


def part(table, start, stop=None):
    return {name: column[start:stop] for name, column in table.items()}


class Watcher:
    """Shows the monitors what an engine would, with steps of 500 events."""

    def __init__(self, config=CONFIG, labels=1_000):
        self.config, self.events, self.given = parse_config(config), 0, []
        self.monitors, self.decoder, self.coverage = (
            Monitors(self.config),
            Decoder(self.config),
            Coverage(None),
        )
        self.coverage.labelled[:] = labels // 3
        self.coverage.events[:] = labels

    def send(self, table, poll=STEP):
        """`given` gains each finding that starts or ends, with the count of events by then."""
        fields = {name: column for name, column in table.items() if name != "log_odds"}
        batch = self.decoder.decode(TableRecords("events", self.events, Table(fields)))
        assert batch.scorable.all()
        self.monitors.preview(batch)
        probabilities, row = 1 / (1 + np.exp(-table["log_odds"])), 0
        while row < len(batch):
            rows = slice(row, row + min(poll, STEP - self.events % STEP))
            events = batch.take(rows)
            outputs = Outputs(observations=[EventsScored(events, events.importances, probabilities[rows])])
            row, self.events = row + len(events), self.events + len(events)
            if not self.events % STEP:
                now = None if np.isnan(events.times[-1]) else float(events.times[-1])
                outputs.observations.append(
                    Progress(now, self.events, _TALLY, self.coverage, 0.1, [], [], False, True)
                )
            self.monitors.observe(outputs)
            self.given += [(self.events, finding) for finding in outputs.findings]
        return self

    def saved(self):
        return codec.encode(self.monitors.snapshot())

    def restart(self, config=None):
        document, pages = self.saved()
        self.config = parse_config(config) if config else self.config
        self.monitors, self.decoder = Monitors(self.config), Decoder(self.config)
        self.monitors.restore(codec.decode(document, lambda digest: bytes(pages[digest])))
        return self

    @property
    def findings(self):
        return self.monitors.findings

    @property
    def named(self):
        return [(finding.kind, finding.field) for finding in self.findings]
