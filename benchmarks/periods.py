"""Whether the months and the segments of `streamcost report` add up to the ledger, on a simulated shop.

python -m benchmarks.periods FOLDER/shop [--state DIR]

It replays the folder's files into a state, and reports on that. The segments are also held against those of
`replay --by`, which sums them in another way. It exits with 1 if any figure differs.
"""

import argparse
import contextlib
import io
import json
import sqlite3
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

from benchmarks.savings import print_table
from streamcost import cli
from streamcost.state.store import FILE_NAME
from tests.support.daemon import as_toml

FIELDS = ["merchant_id", "billing_country", "currency"]
_SUMS = ("events", "flagged", "spent", "saved", "false_positives", "true_negatives")
_TOLERANCE = 1e-6
_BYTES_OF_A_DECISION = (
    "SELECT total(pgsize) / (SELECT count(*) FROM decisions) FROM dbstat WHERE name LIKE '%decisions%'"
)


def summary_of(scratch: Path, *arguments: object) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        if status := cli.main([*map(str, arguments), "--summary", str(scratch / "summary.json")]):
            raise SystemExit(status)
    return json.loads((scratch / "summary.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--state", type=Path, help="a new directory, to keep the state in")
    arguments = parser.parse_args()
    folder = arguments.folder
    with tempfile.TemporaryDirectory() as name:
        scratch, settings = Path(name), tomllib.loads((folder / "shop.toml").read_text())
        (config := scratch / "shop.toml").write_text(as_toml(settings | {"ledger": {"by": FIELDS}}))
        state = arguments.state or scratch / "state"
        options = [f"--labels={folder / file}" for file in ("chargebacks.csv", "reviews.csv")]
        options += [f"--state={state}", *(f"--by={field}" for field in FIELDS)]
        ledger = summary_of(scratch, "replay", config, folder / "payments.parquet", *options)
        began = time.process_time()
        report = summary_of(scratch, "report", config, "--state", state)
        seconds = time.process_time() - began
        with contextlib.closing(sqlite3.connect(state / FILE_NAME)) as database:
            [(size,)] = database.execute(_BYTES_OF_A_DECISION)

    rows, worst = [["The ledger", "", *(f"{ledger[key]:,.2f}" for key in _SUMS)]], 0.0
    for heading, groups in {"months": report["months"], **report["by"]}.items():
        # The others are what remains of the total, and would add up whatever went wrong.
        named = [own for name, own in groups.items() if name != "(others)"]
        sums = [sum(own[key] for own in named) for key in _SUMS]
        worst = max(worst, *(abs(total - ledger[key]) for total, key in zip(sums, _SUMS, strict=True)))
        rows.append([heading, str(len(named)), *(f"{total:,.2f}" for total in sums)])
    print_table(["", "Rows", *_SUMS], rows)
    # `replay --by` makes no allowance for late reports.
    keys = ("events", "flagged") if report["late_share_allowed"] else ("events", "flagged", "spent")
    for split in ledger["splits"]:
        for value, theirs in split["groups"].items():
            worst = max(worst, *(abs(report["by"][split["field"]][value][key] - theirs[key]) for key in keys))
    print(
        f"Largest difference: {worst:.1g}; each segment's {', '.join(keys)} were held against the replay's."
    )
    print(f"The report took {seconds:.1f} s of processor time. A kept decision takes {size:,.0f} bytes.")
    raise SystemExit(worst > _TOLERANCE)


if __name__ == "__main__":
    main()
