"""The state machine behind every command: batches in, predictions and dead letters out."""

from streamcost.engine.engine import Engine, Outputs

__all__ = ["Engine", "Outputs"]
