"""Cost-sensitive online learning for fraud and document streams.

Each public name is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamcost.api import Stream
    from streamcost.methods.bmpm import Frontier, Hyperplane, Infeasible, solve_bmpm, solve_mpm
    from streamcost.methods.bmpm_classifier import BMPMClassifier
    from streamcost.methods.costing_classifier import CostingClassifier

    __version__: str

__all__ = [
    "BMPMClassifier",
    "CostingClassifier",
    "Frontier",
    "Hyperplane",
    "Infeasible",
    "Stream",
    "solve_bmpm",
    "solve_mpm",
]

_MODULES = {
    "BMPMClassifier": "methods.bmpm_classifier",
    "CostingClassifier": "methods.costing_classifier",
    "Frontier": "methods.bmpm",
    "Hyperplane": "methods.bmpm",
    "Infeasible": "methods.bmpm",
    "Stream": "api",
    "solve_bmpm": "methods.bmpm",
    "solve_mpm": "methods.bmpm",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name == "sklearn":
        return import_module(f"{__name__}.sklearn")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
