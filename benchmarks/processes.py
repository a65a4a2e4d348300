"""What a command costs, and generated input for it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

STREAMCOST = str(Path(sys.executable).with_name("streamcost"))
PAYMENT_COSTS = '[costs]\nfalse_negative = "amount"\nfalse_positive = 5\ntrue_positive = 5\n'


class Usage(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def importing(checkout: Path | None) -> dict[str, str]:
    """The environment in which `streamcost` runs the code of another checkout, if one is given."""
    return {"PYTHONPATH": str(checkout.resolve()), "PYTHONSAFEPATH": "1"} if checkout else {}


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """Its own and its trainer's, with what they share counted twice.

    Not from rusage, which would count this process's memory at the fork.
    """
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    statuses = (Path(f"/proc/{each}/status").read_text() for each in (process.pid, *children))
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def usage(*command: object, checkout: Path | None = None) -> Usage:
    """Of a process of its own, start-up, threads and trainer included. Linux only."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | importing(checkout)
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    peak = 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(FileNotFoundError, ProcessLookupError, IndexError):  # It is just ending.
            peak = max(peak, peak_megabytes(process))
        time.sleep(0.01)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(ended[2].ru_utime + ended[2].ru_stime, time.perf_counter() - started, peak)


def write_payments(path: Path, count: int, features: int = 30, first: int = 0, labelled: bool = True) -> Path:
    """JSON Lines with random ids, ten a second, of which 0.5% are frauds that show in five features."""
    rng, encoder = np.random.default_rng(first), msgspec.json.Encoder()
    names = ["id", "time", "label", "amount", *(f"x{index}" for index in range(features - 1))]
    with path.open("wb") as file:
        for start in range(first, first + count, 1_000):
            size = min(1_000, first + count - start)
            labels, table = rng.random(size) < 0.005, rng.normal(size=(size, features))
            table[:, 1:6] += 1.5 * labels[:, None]
            table[:, 0] = np.exp(4 + table[:, 0])
            heads = (
                (rng.bytes(12).hex(), (start + row) / 10, label if labelled else None)
                for row, label in enumerate(labels.tolist())
            )
            rows = zip(heads, table.round(4).tolist(), strict=True)
            file.write(encoder.encode_lines([dict(zip(names, (*h, *r), strict=True)) for h, r in rows]))
    return path
