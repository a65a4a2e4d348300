"""Settings for a process that is ours alone. A program that imports streamcost gets none of them."""

import atexit
import gc
import importlib.util
import os
import sys


def tune() -> None:
    # The matrices are small: more threads would only spin, and make rounding depend on the machine.
    for pool in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    # Records come in thousands of short-lived dicts, and make no cycles.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)  # Or the interpreter would search all that it has loaded, only to exit.
    # An HTTP score needs the interpreter many times, and would wait 5 ms behind a busy thread for each.
    sys.setswitchinterval(0.0005)
    # LightGBM loads scikit-learn wherever that is installed, which takes a second. No command uses it.
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    # River loads these beside the little that the default model needs of it. They take half a second.
    for name in ("river.proba", "river.stream", "scipy.stats"):
        _load_on_first_use(name)


def _load_on_first_use(name: str) -> None:
    if name in sys.modules or not (spec := importlib.util.find_spec(name)) or not spec.loader:
        return
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    package, _, attribute = name.rpartition(".")
    setattr(sys.modules[package], attribute, module)
