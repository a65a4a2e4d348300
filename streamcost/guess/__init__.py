"""A first config, guessed from the start of a file."""

from streamcost.guess.draft import Draft, draft_config

__all__ = ["Draft", "draft_config"]
