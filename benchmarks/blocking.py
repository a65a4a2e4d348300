"""What blocking costs, what can still be known of it, and what two actions bring.

python -m benchmarks.blocking FOLDER    # payments.toml, payments.parquet and chargebacks.csv
"""

import argparse
import json
import subprocess
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.processes import STREAMCOST
from benchmarks.savings import print_table
from tests.support.daemon import ONE_THREAD, as_toml

PASSING = {"costs": {"false_negative": "amount"}}
REVIEW = {"review": {"if_positive": 5, "if_negative": 5}}
DECLINE = {"decline": {"if_positive": 0, "if_negative": "0.1 * amount"}}
RUNS = {
    "Nothing blocks": {},
    "Flags block": {"decision": {"blocks": True}},
    "Flags block, 5% let through": {"decision": {"blocks": True, "let_through": 0.05}},
    "Review alone": PASSING | {"actions": REVIEW},
    "Decline alone": PASSING | {"actions": DECLINE},
    "Review and decline": PASSING | {"actions": REVIEW | DECLINE},
}


def summary_of(folder: Path, changes: dict[str, Any]) -> Any:
    settings = tomllib.loads((folder / "payments.toml").read_text()) | changes
    with tempfile.TemporaryDirectory() as scratch:
        config, out = Path(scratch, "payments.toml"), Path(scratch, "summary.json")
        config.write_text(as_toml(settings))
        command = [STREAMCOST, "replay", config, folder / "payments.parquet", "--summary", out]
        command += ["--labels", folder / "chargebacks.csv"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=ONE_THREAD)
        return json.loads(out.read_text())


def row_of(name: str, summary: Any) -> list[str]:
    live = "unknown" if "estimated_saved" in summary else "exact"
    if estimate := summary.get("estimated_saved"):
        live = f"{estimate['value']:,.0f} ± {estimate['high'] - estimate['value']:,.0f}"
    return [name, f"{summary['spent']:,.0f}", f"{summary['saved']:,.0f}", f"{summary['savings']:.3f}", live]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    with ThreadPoolExecutor(2) as pool:
        summaries = pool.map(partial(summary_of, parser.parse_args().folder), RUNS.values())
        print_table(
            ["", "Spent", "Saved", "Savings", "A live ledger says"], list(map(row_of, RUNS, summaries))
        )


if __name__ == "__main__":
    main()
