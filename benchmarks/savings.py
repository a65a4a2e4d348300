"""Money saved by the default model and by its peers, and what each voter adds.

python -m benchmarks.savings FOLDER [--only NAME ...] [--peers FILE] [--voters] [--jobs N]
"""

import argparse
import functools
import json
import tomllib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from benchmarks.peers import PEERS
from benchmarks.streams import Dataset, Floats, data_file
from streamcost import Stream
from streamcost.config import Config, load_config
from streamcost.config.settings import VOTERS

SEEDS = 3
VARIANTS = {f"without {voter}": tuple(v for v in VOTERS if v != voter) for voter in VOTERS} | {
    "costing and bmpm only": ("costing", "bmpm")
}


def peer_scores(stream: Dataset) -> dict[str, float | None]:
    return {name: max(map(stream.score, peer(stream)), default=None) for name, peer in PEERS.items()}


def with_labels_apart(table: pyarrow.Table, config: Config) -> Iterator[dict[str, Any]]:
    """Each event without its label, and then that label as a record of its own."""
    for event in table.to_pylist():
        label = {config.event.id: event[config.event.id], config.event.label: event.pop(config.event.label)}
        yield from (event, label)


def our_run(
    path: Path, stream: Dataset, seed: int, voters: tuple[str, ...], *, apart: bool = False
) -> tuple[float, Floats]:
    settings = tomllib.loads(path.read_text()) | {"seed": seed}
    settings.setdefault("model", {})["voters"] = voters
    settings.setdefault("decision", {})["reasons"] = 0  # They change no decision.
    table = pyarrow.parquet.read_table(data_file(path))
    with Stream(settings) as ours:
        predictions = ours.process(list(with_labels_apart(table, stream.config)) if apart else table)
    flags, probabilities = np.array([(p["flag"], p["probability"]) for p in predictions]).T
    return stream.score(flags == 1), probabilities


def kind_of(stream: Dataset) -> str:
    if stream.by_profit:
        return "mailing"
    return "text" if stream.config.event.text else "raw" if stream.config.history.keys else "table"


def measure(path: Path, known_peers: dict[str, Any], variants: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    stream = Dataset.read(path)
    seeds_apart = range(SEEDS if kind_of(stream) == "text" else 0)
    with threadpool_limits(1):
        scores, probabilities = zip(
            *(our_run(path, stream, seed, VOTERS) for seed in range(SEEDS)), strict=True
        )
        return {
            "kind": kind_of(stream),
            "scores": scores,
            "apart": [our_run(path, stream, seed, VOTERS, apart=True)[0] for seed in seeds_apart],
            "calibration": np.mean([stream.calibration(p) for p in probabilities], axis=0),
            "variants": {name: our_run(path, stream, 0, voters)[0] for name, voters in variants.items()},
            "peers": known_peers.get(path.stem) or peer_scores(stream),
        }


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)), sep="\n")


def report(results: dict[str, dict[str, Any]]) -> None:
    rows, leads = [], {}
    for name, result in results.items():
        ours, peers = np.mean(result["scores"]), result["peers"].values()
        lead = ours - max(score for score in peers if score is not None)
        leads.setdefault(result["kind"], []).append(lead)
        theirs = ["" if score is None else f"{score:.3f}" for score in peers]
        rows.append([name, f"**{ours:.3f}** ±{np.ptp(result['scores']) / 2:.3f}", *theirs, f"{lead:+.3f}"])
    print_table(["Stream", "streamcost", *PEERS, "Lead"], rows)
    print("\nMean lead:", ", ".join(f"{kind} {np.mean(own):+.3f}" for kind, own in leads.items()))
    apart = [
        [name, f"{np.mean(r['scores']):.3f}", f"{np.mean(r['apart']):.3f}"]
        for name, r in results.items()
        if r["apart"]
    ]
    if apart:
        print_table(["Stream", "Labels inline", "Labels apart"], apart)
    changes = [
        [name, *(f"{score - r['scores'][0]:+.3f}" for score in r["variants"].values())]
        for name, r in results.items()
        if r["variants"]
    ]
    if changes:
        print_table(["Stream", *VARIANTS], changes)
    print_table(
        ["Stream", "Predicted / actual positives", "Misplaced"],
        [[name, f"{r['calibration'][0]:.2f}", f"{r['calibration'][1]:.1%}"] for name, r in results.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--peers", type=Path, metavar="FILE", help="keep the peers' scores here between runs")
    parser.add_argument("--voters", action="store_true", help="also leave out each voter in turn")
    parser.add_argument("--jobs", type=int, metavar="N")
    arguments = parser.parse_args()
    paths = [
        p for p in sorted(arguments.folder.glob("*.toml")) if not arguments.only or p.stem in arguments.only
    ]
    paths = [path for path in paths if not load_config(path).labels.sources]  # Those are late_reports.py's.
    variants = VARIANTS if arguments.voters else {}
    known = json.loads(arguments.peers.read_text()) if arguments.peers and arguments.peers.exists() else {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        measured = pool.map(functools.partial(measure, known_peers=known, variants=variants), paths)
        results = {path.stem: result for path, result in zip(paths, measured, strict=True)}
    if arguments.peers:
        arguments.peers.write_text(json.dumps(known | {name: r["peers"] for name, r in results.items()}))
    report(dict(sorted(results.items(), key=lambda item: item[1]["kind"] != "table")))


if __name__ == "__main__":
    main()
