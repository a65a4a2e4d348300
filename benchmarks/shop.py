"""Money saved in a simulated shop, where a vendor declines payments and reviewers give verdicts.

python -m benchmarks.shop FOLDER/shop [--only ours|peers]

The folder holds shop.toml, payments.parquet, chargebacks.csv and reviews.csv. Its truth.parquet also knows
the frauds that were never reported, and serves only to judge the flags.
"""

import argparse
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.late_reports import lightgbm_probabilities, means_and_half_ranges, our_history, replayed
from benchmarks.savings import SEEDS, print_table
from benchmarks.streams import Floats
from streamcost.config import parse_config
from tests.support.daemon import as_toml

FIRST_DAY, LAST_DAY = 75, 150
HEADINGS = [f"Savings, days {FIRST_DAY} to {LAST_DAY}", "Frauds that the vendor declined, flagged too"]
_REFITS = range(FIRST_DAY, LAST_DAY, 7)
_NEGATIVES_KEPT = 0.3
_MOST_VALUES = 30
"""A column of strings gives the peers a feature for each of its commonest values."""
_DAY = pd.Timedelta(days=1)


def read_payments(folder: Path) -> pd.DataFrame:
    """The truth about each payment, its costs, and the days on which its labels came."""
    raw = pd.read_parquet(folder / "payments.parquet").set_index("payment_id")
    truth = pd.read_parquet(folder / "truth.parquet").set_index("payment_id").loc[raw.index]
    start = pd.to_datetime(raw["created_at"]).min().floor("D")

    def first_day(file: str, time: str, condition: str) -> pd.Series:
        labels = pd.read_csv(folder / file, parse_dates=[time]).query(condition)
        return ((labels.groupby("payment_id")[time].min() - start) / _DAY).reindex(raw.index)

    opened = first_day("chargebacks.csv", "reported_at", "status == 'opened'")
    rejected = first_day("reviews.csv", "reviewed_at", "verdict == 'fraud'")
    return truth.assign(
        fraud=truth["is_fraud"] == 1,
        miss=truth["amount_eur"] + 15,
        false_decline=0.1 * truth["amount_eur"] + 5,
        blocked=raw["vendor_decision"] == "decline",
        day_reported=np.fmin(opened, rejected),
        day_reversed=first_day("chargebacks.csv", "reported_at", "status == 'reversed'"),
    ).reset_index()


def figures(payments: pd.DataFrame) -> Floats:
    """Those of HEADINGS, for payments that have a flag."""
    judged = payments[payments["day"].between(FIRST_DAY, LAST_DAY)]
    to_pass, to_flag = judged["miss"] * judged["fraud"], judged["false_decline"] * ~judged["fraud"]
    spent = np.where(judged["flag"], to_flag, to_pass).sum()
    declined_frauds = judged[judged["blocked"] & judged["fraud"]]
    return np.array([1 - spent / min(to_pass.sum(), to_flag.sum()), declined_frauds["flag"].mean()])


def raw_columns(folder: Path, payments: pd.DataFrame) -> Floats:
    """The numbers, the amount in euros, the account's age, and the commonest categories one-hot."""
    raw = pd.read_parquet(folder / "payments.parquet").drop(columns="payment_id")
    paid, joined = (pd.to_datetime(raw.pop(name), utc=True) for name in ("created_at", "account_created"))
    raw["basket"] = raw["basket"].map(" ".join)
    columns = [raw.select_dtypes("number"), payments["amount_eur"], (paid - joined) / _DAY]
    for _, strings in raw.select_dtypes(exclude="number").items():
        commonest = strings.value_counts().index[:_MOST_VALUES]
        columns.append(pd.get_dummies(strings.where(strings.isin(commonest))))
    return pd.concat(columns, axis=1).to_numpy(float)


def our_row(name: str, folder: Path, payments: pd.DataFrame, settings: dict[str, Any]) -> list[str]:
    files = [folder / name for name in ("payments.parquet", "chargebacks.csv", "reviews.csv")]
    runs = [figures(replayed(payments, settings | {"seed": seed}, *files)) for seed in range(SEEDS)]
    return [name, *means_and_half_ranges(runs)]


def peer_flags(
    folder: Path, payments: pd.DataFrame, settings: dict[str, Any]
) -> Iterator[tuple[str, pd.Series]]:
    yield "The vendor", payments["blocked"]
    raw = raw_columns(folder, payments)
    history = our_history(parse_config(as_toml(settings)), folder / "payments.parquet", payments)
    for name, table in (("LightGBM", raw), ("LightGBM, our history", np.hstack([raw, history]))):
        probability = lightgbm_probabilities(payments, table, _REFITS, _NEGATIVES_KEPT)
        yield name, probability * payments["miss"] > (1 - probability) * payments["false_decline"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["ours", "peers"])
    arguments = parser.parse_args()
    folder, payments = arguments.folder, read_payments(arguments.folder)
    settings = tomllib.loads((folder / "shop.toml").read_text())
    without_places = settings | {"history": settings["history"] | {"places": []}}

    rows = []
    if arguments.only != "peers":
        rows.append(our_row("streamcost", folder, payments, settings))
        rows.append(our_row("streamcost, without places", folder, payments, without_places))
    if arguments.only != "ours":
        for name, flags in peer_flags(folder, payments, settings):
            rows.append([name, *(f"{figure:.3f}" for figure in figures(payments.assign(flag=flags)))])
    print_table(["", *HEADINGS], rows)


if __name__ == "__main__":
    main()
