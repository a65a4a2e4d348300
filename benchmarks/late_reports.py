"""Money saved on raw payments of which only the frauds are reported, days later.

python -m benchmarks.late_reports FOLDER      # with payments.toml, payments.parquet and chargebacks.csv
"""

import argparse
import functools
import subprocess
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas

from benchmarks.processes import STREAMCOST
from benchmarks.savings import SEEDS, print_table
from benchmarks.streams import Floats
from tests.support.daemon import as_toml

FLAG_COST = 5
"""As in payments.toml, where a miss costs its amount."""
HEADINGS = [
    "Savings, days 15 to 30",
    "Savings, last three quarters",
    "Predicted / actual frauds, from day 45",
]


def read_payments(folder: Path) -> pandas.DataFrame:
    payments = pandas.read_parquet(folder / "payments.parquet")
    return payments.assign(
        fraud=payments["id"].isin(pandas.read_csv(folder / "chargebacks.csv")["payment"]),
        day=(payments["time"] - payments["time"].min().floor("D")) / pandas.Timedelta(days=1),
    )


def savings(payments: pandas.DataFrame) -> float:
    to_pass = payments["amount"] * payments["fraud"]
    spent = np.where(payments["flag"], FLAG_COST, to_pass).sum()
    return float(1 - spent / min(to_pass.sum(), FLAG_COST * len(payments)))


def figures(payments: pandas.DataFrame) -> Floats:
    """Those of HEADINGS, for payments that have a flag and a probability."""
    mature = payments[payments["day"] >= 45]
    return np.array(
        [
            savings(payments[payments["day"].between(15, 30, inclusive="left")]),
            savings(payments[len(payments) // 4 :]),
            mature["probability"].sum() / mature["fraud"].sum(),
        ]
    )


def replay(folder: Path, payments: pandas.DataFrame, seed: int) -> Floats:
    settings = tomllib.loads((folder / "payments.toml").read_text())
    settings.pop("history", None)
    with tempfile.TemporaryDirectory() as scratch:
        config, out = Path(scratch, "payments.toml"), Path(scratch, "predictions.jsonl")
        config.write_text(as_toml(settings | {"seed": seed}))
        command = [STREAMCOST, "replay", config, folder / "payments.parquet"]
        options = ["--labels", folder / "chargebacks.csv", "--predictions", out]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
        predictions = pandas.read_json(out, lines=True)
    return figures(payments.assign(flag=predictions["flag"], probability=predictions["probability"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with ThreadPoolExecutor(2) as pool:
        runs = np.array(
            list(pool.map(functools.partial(replay, folder, read_payments(folder)), range(SEEDS)))
        )
    print_table(HEADINGS, [[f"{column.mean():.3f} ±{np.ptp(column) / 2:.3f}" for column in runs.T]])


if __name__ == "__main__":
    main()
