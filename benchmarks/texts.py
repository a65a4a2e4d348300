"""Savings on streams of texts: with and without embeddings, with labels apart, and with few labels.

python -m benchmarks.texts FOLDER {all,few} [--only NAME ...] [--starts N]
"""

import argparse
import functools
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.savings import SEEDS, print_table
from benchmarks.streams import data_file
from streamcost import Stream
from streamcost.events.embeddings import load_embedder

EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"
RATE, EXCERPT, POLL = 0.02, 4_000, 10
FULLY_LABELLED = ("enron", "reuters-acq", "reuters-crude", "sms", "spamassassin", "screening", "sci.med")
FEW_LABELLED = ("sms", "sci.med", "reuters-crude")

Record = dict[str, Any]


class Run(NamedTuple):
    savings: float
    calibration: float
    """Predicted over actual positives."""


class Texts(NamedTuple):
    """A stream's settings, its events without their labels, and those labels."""

    settings: dict[str, Any]
    events: list[Record]
    labels: list[int]

    @classmethod
    def read(cls, folder: Path, name: str) -> "Texts":
        """The stream NAME.toml. A name with a dot is a newsgroup, to be found among shuffled posts."""
        if "." in name:
            posts = pd.read_parquet(folder / "newsgroups.parquet").sample(frac=1, random_state=0)[:EXCERPT]
            settings = {"event": {"text": ["text"]}, "costs": {"false_negative": 5, "false_positive": 1}}
            table = posts[["text"]].assign(label=posts["group"] == name)
        else:
            path = next(folder.rglob(f"{name}.toml"))
            settings, table = tomllib.loads(path.read_text()), pd.read_parquet(data_file(path))
        labels = table.pop(settings["event"].pop("label", "label")).astype(int).tolist()
        return cls(settings, table.assign(id=range(len(table))).to_dict("records"), labels)

    def begun_at(self, start: int, length: int | None = None) -> "Texts":
        """The first `length` events, rotated so that they begin at `start`."""
        events = self.events[:length]
        return self._replace(events=events[start:] + events[:start])

    def label_of(self, event: Record) -> Record:
        return {"id": event["id"], "label": self.labels[event["id"]]}

    def opened(self, seed: int, embeddings: bool, **decision: float) -> Stream:
        model = {"embeddings": EMBEDDINGS} if embeddings else {}
        return Stream(self.settings | {"seed": seed, "model": model, "decision": {"reasons": 0} | decision})

    def judged(self, predictions: list[Record]) -> Run:
        """The figures of the last three quarters."""
        costs = self.settings.get("costs", {})
        rows = [
            (
                self.labels[event["id"]],
                event.get("cost_fn", costs.get("false_negative")),
                event.get("cost_fp", costs.get("false_positive")),
                prediction["flag"],
                prediction["probability"],
            )
            for event, prediction in zip(self.events, predictions, strict=True)
        ]
        labels, misses, false_alarms, flags, probabilities = np.array(rows[len(rows) // 4 :]).T
        to_pass, to_flag = labels * misses, (1 - labels) * false_alarms
        savings = 1 - np.where(flags, to_flag, to_pass).sum() / min(to_pass.sum(), to_flag.sum())
        return Run(savings, probabilities.sum() / labels.sum())


def with_all_labels(texts: Texts, seed: int, *, embeddings: bool, apart: bool = False) -> Run:
    def records() -> Iterator[Record]:
        for event in texts.events:
            yield from (event, texts.label_of(event)) if apart else (event | texts.label_of(event),)

    with texts.opened(seed, embeddings) as stream:
        return texts.judged(stream.process(list(records())))


def with_few_labels(texts: Texts, seed: int, *, embeddings: bool, asked: bool) -> Run:
    """After each poll, send the labels that its predictions ask for, or as many at random."""
    predictions, generator = [], np.random.default_rng(seed)
    with texts.opened(seed, embeddings, **({"ask_rate": RATE} if asked else {})) as stream:
        for start in range(0, len(texts.events), POLL):
            predictions += (polled := stream.process(texts.events[start : start + POLL]))
            if chosen := [each for each in polled if (each["ask"] if asked else generator.random() < RATE)]:
                stream.process(list(map(texts.label_of, chosen)))
    return texts.judged(predictions)


def report_all_labels(folder: Path, names: list[str]) -> None:
    ways: dict[str, Callable[..., Run]] = {
        "Words": functools.partial(with_all_labels, embeddings=False),
        "Words, labels apart": functools.partial(with_all_labels, embeddings=False, apart=True),
        "With embeddings": functools.partial(with_all_labels, embeddings=True),
    }
    rows = []
    for name in names:
        texts = Texts.read(folder, name)
        savings = [[way(texts, seed).savings for seed in range(SEEDS)] for way in ways.values()]
        rows.append([name, *(f"{np.mean(own):.3f} ±{np.ptp(own) / 2:.3f}" for own in savings)])
    print_table(["Stream", *ways], rows)


def report_few_labels(folder: Path, names: list[str], starts: int) -> None:
    """Each seed runs from the stream's beginning, or with `starts`, each run from another place in it."""
    streams = [
        Texts.read(folder, name).begun_at(0, EXCERPT if name.startswith("reuters") else None)
        for name in names
    ]
    rows = []
    for asked, embeddings in ((True, True), (True, False), (False, True), (False, False)):
        way = functools.partial(with_few_labels, embeddings=embeddings, asked=asked)
        runs = [
            [way(texts.begun_at(len(texts.events) * n // starts), n) for n in range(starts)]
            if starts
            else [way(texts, seed) for seed in range(SEEDS)]
            for texts in streams
        ]
        savings, calibration = np.moveaxis(runs, 2, 0)
        figures = [*savings.mean(axis=1), savings.mean(), savings.min()]
        title = f"{'Asked for' if asked else 'At random'}, {'with embeddings' if embeddings else 'words'}"
        ratios = ", ".join(f"{each:.2f}" for each in calibration.mean(axis=1))
        rows.append([title, *(f"{each:.3f}" for each in figures), ratios])
    print_table(["Labels", *names, "Mean", "Worst run", "Predicted / actual positives"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("labels", choices=("all", "few"))
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--starts", type=int, default=0, metavar="N", help="begin at N places in each stream")
    arguments = parser.parse_args()
    embedder = load_embedder(EMBEDDINGS)
    embedder.embed = functools.cache(embedder.embed)  # Each text comes again in every run.
    with threadpool_limits(1):
        if arguments.labels == "all":
            report_all_labels(arguments.folder, arguments.only or FULLY_LABELLED)
        else:
            report_few_labels(arguments.folder, arguments.only or FEW_LABELLED, arguments.starts)


if __name__ == "__main__":
    main()
