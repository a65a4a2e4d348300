"""A first config, guessed from the start of a file."""

from streamcost.guess.draft import ConfigDraft, draft_config

__all__ = ["ConfigDraft", "draft_config"]
