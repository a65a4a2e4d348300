"""Guesses a first config from the start of a file, for `streamcost init`."""

from streamcost.guess.draft import ConfigDraft, draft_config

__all__ = ["ConfigDraft", "draft_config"]
