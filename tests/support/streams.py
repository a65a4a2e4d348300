"""Generated streams, and ways to drive the real engine over them."""

import contextlib
import json
import math
import os
import random
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from streamcost.config import parse_config
from streamcost.engine.partition import CAUGHT_UP, LabelProgress
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from streamcost.monitor.status import status_of
from streamcost.opening import open_engine
from tests.support.payments import unlike_fields

NOTHING_READ = LabelProgress(-math.inf, -math.inf)
PAYMENT_COSTS = """
[costs]
false_negative = "amount"
false_positive = 5
true_positive = 5
"""


def payments(count, seed=0, rate=0.1, shift=2.5, start=0):
    """Labelled payments a minute apart. Fraud shows in `risk`, and a little in `country`."""
    rng = random.Random(seed)
    events = []
    for index in range(start, start + count):
        label = int(rng.random() < rate)
        events.append(
            {
                "id": f"t{index}",
                "time": 1_767_225_600 + 60 * index,
                "amount": round(rng.lognormvariate(4, 0.8), 2),
                "risk": round(rng.gauss(shift * label, 1), 4),
                "noise": round(rng.gauss(0, 1), 4),
                "country": rng.choice(["FR", "DE", "XX"] if label else ["FR", "DE"] * 4 + ["XX"]),
                "label": label,
            }
        )
    return events


def in_quick_succession(events):
    return [event | {"time": number} for number, event in enumerate(events, 1_767_225_600)]


def unlabelled(event):
    return {name: value for name, value in event.items() if name != "label"}


def savings(events, predictions):
    """By the payment costs, over the last three quarters."""
    pairs = list(zip(events, predictions, strict=True))[len(events) // 4 :]
    never = sum(event["amount"] * event["label"] for event, _ in pairs)
    spent = sum(5 if prediction.flag else event["amount"] * event["label"] for event, prediction in pairs)
    return 1 - spent / min(never, 5 * len(pairs))


def expected_savings(events, flags, rate):
    """By each payment's true chance of fraud. In actual savings, one large fraud can make 0.03."""

    def chance(event):
        odds = rate / (1 - rate) * math.exp(2.5 * (event["risk"] - 1.25))
        odds *= 3 if event["country"] == "XX" else 3 / 4
        return odds / (1 + odds)

    losses = [event["amount"] * chance(event) for event in events]
    return 1 - sum(5 if flag else loss for loss, flag in zip(losses, flags, strict=True)) / sum(losses)


def real_stream(name):
    """A file among the public streams; the test is skipped without them."""
    if "STREAMCOST_DATA" not in os.environ:
        pytest.skip("STREAMCOST_DATA does not name a folder of streams")
    return Path(os.environ["STREAMCOST_DATA"]) / name


class Driver:
    """An engine on a real store, which gathers all that it puts out. Use it as a context manager."""

    def __init__(self, config=PAYMENT_COSTS, directory=None):
        self.config = self._parse(config)
        self.directory = directory
        self.predictions, self.dead_letters, self.warnings = [], [], []
        self.offset = 0
        self._open()

    def _parse(self, config):
        return parse_config(config)

    def _new_trainer(self):
        return None

    def _open(self):
        self._stack = contextlib.ExitStack()
        self.trainer = self._new_trainer()
        self.stored = self._stack.enter_context(
            open_engine(self.config, self.directory, trainer=self.trainer)
        )
        self.store, self.decoder = self.stored.store, Decoder(self.config)
        with self.stored.reading() as self.engine:
            pass

    def records(self, values, labels=None):
        encoded = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
        return [Record("test", self.offset + i, value, labels=labels) for i, value in enumerate(encoded)]

    def batch(self, values, labels=None):
        return self.decoder.decode(self.records(values, labels))

    def score(self, values):
        return self.engine.score(self.decoder.decode_events(self.records(values)))

    def send(self, values, labels=None, *, labels_behind=False):
        """Process dicts (as JSON) or raw values in one poll, and return that poll's predictions."""
        progress = NOTHING_READ if labels_behind else CAUGHT_UP
        outputs = self.engine.process(self.batch(values, labels), labels=progress)
        self.offset += len(values)
        self.predictions += outputs.predictions
        self.dead_letters += outputs.dead_letters
        self.warnings += outputs.warnings
        return outputs.predictions

    def save(self):
        self.stored.changed = True
        self.stored.save({})

    def restart(self, config=None):
        self.save()
        self._stack.close()
        self.config = self.config if config is None else self._parse(config)
        self._open()

    @property
    def status(self):
        return status_of(self.engine, self.stored.monitors)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()


class QuickDriver(Driver):
    """Its flags have no reasons, which change no decision and take a sixth of the time."""

    def _parse(self, config):
        parsed = parse_config(config)
        return replace(parsed, decision=replace(parsed.decision, reasons=0))


def quick_run(values, config=PAYMENT_COSTS):
    return run(values, config, QuickDriver)


def run(values, config=PAYMENT_COSTS, kind=Driver):
    """A driver that has processed the values, for its outputs and status."""
    with kind(config) as driver:
        driver.send(values)
        driver.warnings += driver.engine.finish().warnings
    return driver


def unruly_stream(count, seed):
    """Payments whose labels come with them, early, late, doubled, reversed or never, among some rubbish."""
    rng, timed = random.Random(seed), []
    for index, event in enumerate(payments(count, seed, rate=0.25)):
        event |= {
            "loss": event["amount"],
            "note": rng.choice(["gift card", "rent", "card fee"][: 2 + event["label"]]),
        }
        label = {"id": event["id"], "label": event["label"], "loss": event["loss"]}
        timed.append((index, event if rng.random() < 0.4 else unlabelled(event)))
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            said = label | {"label": 1 - label["label"]} if rng.random() < 0.05 else label
            timed.append((index + rng.uniform(-5, 50), said))
        if rng.random() < 0.05:
            timed.append(
                (index + rng.uniform(0, 9), rng.choice([unlabelled(event), b"{", event | {"amount": "x"}]))
            )
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def assert_same(first, second):
    """Two lists of predictions agree in every field but the config's digest, and in numbers within 1e-9."""
    assert len(first) == len(second)
    for ours, theirs in zip(first, second, strict=True):
        assert unlike_fields(msgspec.to_builtins(ours), msgspec.to_builtins(theirs)) == []
