"""The cost of sorting documents into many classes, by `streamcost replay` and by its peers.

python -m benchmarks.classes FOLDER [--only NAME ...] [--peers FILE]
"""

import argparse
import itertools
import json
import math
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import vowpalwabbit
from river import linear_model, naive_bayes, optim

from benchmarks.processes import STREAMCOST, usage
from benchmarks.savings import SEEDS, print_table
from benchmarks.streams import Floats
from streamcost.events.features import Indices

EMBEDDINGS = '[model]\nembeddings = "Xenova/all-MiniLM-L6-v2"\n'
RUNS = {
    "newsgroups": ("newsgroups", ""),
    "banking": ("banking", ""),
    "banking-embedded": ("banking", EMBEDDINGS),
}
"""Each run's stream, and its further settings."""
_UNNORMALISED = "--adaptive --invariant"
"""Vowpal Wabbit's default updates, without the normalising of features that would undo TF-IDF."""


@dataclass
class Documents:
    """Texts with their classes, in the order of the stream, and the table of costs."""

    events: pd.DataFrame
    table: Path
    classes: list[str]
    costs: Floats
    """A row for each class, and a column for each as an action."""

    @classmethod
    def read(cls, folder: Path, name: str) -> "Documents":
        if name == "newsgroups":
            posts = pd.read_parquet(folder / "newsgroups.parquet").rename(columns={"group": "label"})
            events = posts.sample(frac=1, random_state=0)
        else:
            events = pd.read_parquet(folder / "documents" / f"{name}.parquet")
        costs = pd.read_csv(table := folder.resolve() / "documents" / f"{name}-costs.csv", index_col=0)
        events = events[["id", "text", "label"]].reset_index(drop=True)
        return cls(events, table, list(costs.index), costs[costs.index].to_numpy(float))

    @property
    def labels(self) -> Indices:
        return np.array(list(map(self.classes.index, self.events.label)))

    def cheapest(self, probabilities: Floats) -> Indices:
        return np.asarray((probabilities @ self.costs).argmin(axis=1))

    def cost(self, actions: Indices) -> float:
        """The mean over the last three quarters."""
        return float(self.costs[self.labels, actions][len(actions) // 4 :].mean())


def our_run(stream: Documents, settings: str, seed: int) -> tuple[float, float, float, float]:
    """The cost, the calibration error, the CPU milliseconds an event, and the peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        config, events, output = (Path(folder, name) for name in ("c.toml", "e.parquet", "p.jsonl"))
        classes = f"[classes]\ncosts = {json.dumps(str(stream.table))}\n"
        config.write_text(f'seed = {seed}\n[event]\ntext = ["text"]\n{classes}{settings}')
        stream.events.to_parquet(events)
        used = usage(STREAMCOST, "replay", config, events, "--predictions", output)
        predictions = list(map(json.loads, output.read_text().splitlines()))
    cost = stream.cost(np.array([stream.classes.index(each["action"]) for each in predictions]))
    judged = list(zip(predictions, stream.events.label, strict=True))[len(predictions) // 4 :]
    chances, right = np.array([(p["probability"], next(iter(p["probabilities"])) == y) for p, y in judged]).T
    error = abs(np.bincount((chances * 10).astype(int).clip(max=9), chances - right)).sum() / len(judged)
    return cost, error, 1_000 * used.cpu / len(predictions), used.megabytes


def _tf_idf(stream: Documents, *, with_pairs: bool) -> Iterator[dict[str, float]]:
    """Each text's words, and maybe its pairs at half their weight, by the frequencies so far."""
    seen = Counter[str]()
    for count, text in enumerate(stream.events.text, 2):
        words = re.findall(r"\w+", text.lower())
        terms = Counter([*words, *map("+".join, itertools.pairwise(words))] if with_pairs else words)
        weights = {
            term: math.log1p(times) * (1 + math.log(count / (seen[term] + 1))) / (2 if "+" in term else 1)
            for term, times in terms.items()
        }
        seen.update(terms.keys())
        norm = math.hypot(*weights.values())
        yield {term: weight / norm for term, weight in weights.items()}


def _vowpal(stream: Documents, variants: list[str], labels: list[str]) -> Iterator[Any]:
    """Its predictions under each of these options. `labels` are those of the classes, in its format."""
    for with_pairs in (False, True):
        vectors = _tf_idf(stream, with_pairs=with_pairs)
        lines = [" ".join(f"{term}:{weight:.4g}" for term, weight in each.items()) for each in vectors]
        for options in variants:
            model, predictions = vowpalwabbit.Workspace(f"{options} -b 24 --quiet"), []
            for line, label in zip(lines, stream.labels.tolist(), strict=True):
                predictions.append(model.predict(f"| {line}"))
                model.learn(f"{labels[label]} | {line}")
            yield np.array(predictions)


def vowpal_oaa(stream: Documents) -> Iterator[Indices]:
    count = len(stream.classes)
    logistic = f"--oaa {count} --probabilities --loss_function logistic {_UNNORMALISED}"
    variants = [f"--oaa {count}", f"--oaa {count} {_UNNORMALISED}", f"{logistic} -l 2", f"{logistic} -l 6"]
    for found in _vowpal(stream, variants, [str(number + 1) for number in range(count)]):
        yield from [found - 1] if found.ndim == 1 else [stream.cheapest(found), found.argmax(axis=1)]


def vowpal_csoaa(stream: Documents) -> Iterator[Indices]:
    labels = [" ".join(f"{action}:{cost}" for action, cost in enumerate(row, 1)) for row in stream.costs]
    plain = f"--csoaa {len(stream.classes)}"
    for actions in _vowpal(
        stream, [plain, f"{plain} {_UNNORMALISED}", f"{plain} {_UNNORMALISED} -l 2"], labels
    ):
        yield actions - 1


def river(stream: Documents) -> Iterator[Indices]:
    for model in (naive_bayes.MultinomialNB(alpha=0.01), linear_model.SoftmaxRegression(optim.AdaGrad(1.0))):
        probabilities = np.zeros((len(stream.events), len(stream.classes)))
        examples = zip(_tf_idf(stream, with_pairs=False), stream.labels.tolist(), strict=True)
        for row, (words, label) in enumerate(examples):
            chances = model.predict_proba_one(words)
            probabilities[row, list(chances)] = list(chances.values())
            model.learn_one(words, label)
        yield from (stream.cheapest(probabilities), probabilities.argmax(axis=1))


PEERS = {"Vowpal Wabbit, oaa": vowpal_oaa, "Vowpal Wabbit, csoaa": vowpal_csoaa, "River": river}


def peer_costs(stream: Documents) -> list[float]:
    """Each peer is credited with its best variant."""
    return [min(map(stream.cost, peer(stream))) for peer in PEERS.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS, metavar="NAME")
    parser.add_argument("--peers", type=Path, metavar="FILE", help="keep the peers' costs here between runs")
    arguments = parser.parse_args()
    known = json.loads(arguments.peers.read_text()) if arguments.peers and arguments.peers.exists() else {}
    rows = []
    for run in arguments.only:
        name, settings = RUNS[run]
        stream = Documents.read(arguments.folder, name)
        costs, errors, times, peaks = np.array([our_run(stream, settings, seed) for seed in range(SEEDS)]).T
        known[name] = known.get(name) or peer_costs(stream)
        ours = f"**{costs.mean():.3f}** ±{np.ptp(costs) / 2:.3f}"
        peers = ["" if settings else f"{cost:.3f}" for cost in known[name]]
        rows.append([run, ours, *peers, f"{errors.mean():.1%}", f"{times.mean():.1f}", f"{peaks.max():.0f}"])
    if arguments.peers:
        arguments.peers.write_text(json.dumps(known))
    print_table(["Stream", "streamcost", *PEERS, "Calibration", "CPU ms an event", "Peak MB"], rows)


if __name__ == "__main__":
    main()
