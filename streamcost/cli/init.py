"""streamcost init: print a config guessed from a file."""

import argparse
import sys

from streamcost.guess import draft_config


def main(arguments: argparse.Namespace) -> None:
    draft = draft_config(arguments.file)
    # A config is UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write(draft.text.encode())
    for warning in draft.warnings:
        print(f"warning: {warning}", file=sys.stderr)
