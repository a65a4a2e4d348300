"""Savings and CPU time of one replay with many tags, against a replay for each tag.

python -m benchmarks.tags FOLDER [--seeds N]
"""

import argparse
import json
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.processes import STREAMCOST, usage
from benchmarks.savings import SEEDS, print_table
from streamcost.guess.toml_text import toml

Record = dict[str, Any]


def replayed(events: Path, settings: Record, seed: int) -> tuple[list[Record], float]:
    """The predictions, and the CPU seconds of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        config, output = Path(folder, "c.toml"), Path(folder, "p.jsonl")
        config.write_text(
            "".join(f"{key} = {toml(value)}\n" for key, value in (settings | {"seed": seed}).items())
        )
        used = usage(STREAMCOST, "replay", config, events, "--predictions", output)
        return list(map(json.loads, output.read_text().splitlines())), used.cpu


def savings(decisions: list[Record], labels: pd.Series, costs: Record) -> float:
    """Over the last three quarters."""
    flags, positive = np.array([[each["flag"] for each in decisions], labels], bool)[:, len(labels) // 4 :]
    to_pass, to_flag = positive * costs["false_negative"], ~positive * costs["false_positive"]
    return float(1 - np.where(flags, to_flag, to_pass).sum() / min(to_pass.sum(), to_flag.sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=SEEDS, metavar="N")
    arguments = parser.parse_args()
    events = arguments.folder / "reuters.parquet"
    settings = tomllib.loads((arguments.folder / "documents" / "reuters-tags.toml").read_text())
    table, tags, costs = pd.read_parquet(events), settings["tags"], settings["costs"]
    scores, seconds = np.zeros((len(tags), 2)), np.zeros(2)
    for seed in range(arguments.seeds):
        together, cpu = replayed(events, settings, seed)
        seconds[0] += cpu
        for row, (name, tag) in enumerate(tags.items()):
            alone, cpu = replayed(events, {"event": settings["event"] | tag, "costs": costs}, seed)
            seconds[1] += cpu
            own = [each["tags"][name] for each in together]
            scores[row] += [savings(each, table[tag["label"]], costs) for each in (own, alone)]
    figures = dict(zip(tags, scores, strict=True)) | {"Mean": scores.mean(axis=0)}
    rows = [[name, *(f"{each / arguments.seeds:.3f}" for each in own)] for name, own in figures.items()]
    rows.append(["CPU seconds", *(f"{each / arguments.seeds:.1f}" for each in seconds)])
    print_table(["Tag", "One run", "A run for each"], rows)


if __name__ == "__main__":
    main()
