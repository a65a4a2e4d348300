"""streamcost init: print a config guessed from a file."""

import argparse
import sys

from streamcost.cli.options import STANDARD
from streamcost.errors import ConfigError
from streamcost.guess import draft_config


def main(arguments: argparse.Namespace) -> None:
    if [arguments.file, *arguments.labels].count(STANDARD) > 1:
        raise ConfigError("only one file can come from standard input")
    draft = draft_config(arguments.file, arguments.labels)
    # A config is UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write(draft.text.encode())
    for warning in draft.warnings:
        print(f"warning: {warning}", file=sys.stderr)
