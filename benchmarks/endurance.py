"""Memory and state with millions of waiting events, whether they level off, and how long a restart takes.

python -m benchmarks.endurance        (needs about 8 GB of temporary disk space)
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.processes import PAYMENT_COSTS, STREAMCOST, usage, write_payments
from streamcost.state.store import Store

CARDS = 284_807


def daemon(folder: Path, settings: str = "") -> str:
    """Run the daemon over events.jsonl, given on standard input, and describe what it took and left."""
    (config := folder / "c.toml").write_text(
        f'{PAYMENT_COSTS}{settings}\n[files]\nevents = "-"\n[http]\nlisten = "127.0.0.1:0"\n'
    )
    used = usage(
        "sh", "-c", 'exec "$0" run "$1" < "$2" 2> /dev/null', STREAMCOST, config, folder / "events.jsonl"
    )
    with Store.read(folder / "state") as store:
        checkpoint, size = store.load(), store.size()
    assert checkpoint is not None
    waiting = checkpoint.engine["join"]["events_waiting"]
    return f"{used.wall:.1f} s, {used.megabytes:.0f} MB; {waiting:,} wait in {size / 1e6:,.0f} MB of state"


def many_waiting(folder: Path) -> None:
    events = folder / "events.jsonl"
    write_payments(events, CARDS)
    print("a full model:", daemon(folder))
    write_payments(events, 5_000_000, first=CARDS, labelled=False)
    print("five million more, unlabelled:", daemon(folder))
    write_payments(events, 1, first=CARDS + 5_000_000)
    print("restart, one prediction and stop:", daemon(folder))


def levelling_off(folder: Path, undo: str) -> None:
    """The events span 79 hours, so only the shorter `undo` is outlasted."""
    first, settings = 0, f'[labels]\nmax_waiting = 100_000\n[state]\nundo = "{undo}"'
    for lengths in (1, 3, 6):
        write_payments(folder / "events.jsonl", lengths * CARDS, first=first)
        first += lengths * CARDS
        print(f"undo {undo}, after {first:,} events:", daemon(folder, settings), flush=True)


if __name__ == "__main__":
    for experiment in (partial(levelling_off, undo="6h"), partial(levelling_off, undo="14d"), many_waiting):
        with tempfile.TemporaryDirectory() as scratch:
            experiment(Path(scratch))
