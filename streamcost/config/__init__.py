"""The config: its keys, and how it is loaded and validated."""

from streamcost.config.load import config_of, load_config, parse_config
from streamcost.config.settings import Config

__all__ = ["Config", "config_of", "load_config", "parse_config"]
