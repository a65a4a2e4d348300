"""The state machine behind every command: batches in, predictions and dead letters out."""

from streamcost.engine.engine import Engine
from streamcost.engine.outputs import Outputs

__all__ = ["Engine", "Outputs"]
