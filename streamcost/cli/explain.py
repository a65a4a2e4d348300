"""streamcost explain: show why an event got its decision."""

import argparse
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from rich.console import Console

from streamcost.cli.reach import reach
from streamcost.config import load_config
from streamcost.control.requests import Explain
from streamcost.errors import StreamcostError
from streamcost.events.scalars import spelled_id
from streamcost.events.times import shown_time
from streamcost.report.terminal import say, show_table, table_of
from streamcost.report.wording import money

Explanation = dict[str, Any]


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    with reach(config, arguments) as ask:
        replies = ask(Explain(spelled_id(arguments.id)))
    replies.sort(key=lambda reply: not reply.settles_explanation)
    if (found := next((reply.explanation for reply in replies if reply.explanation), None)) is None:
        raise StreamcostError(
            f"no event with that id is waiting or kept. Each waits for {config.labels.wait} (labels.wait); "
            f"one that was flagged or positive is kept for {config.state.decisions} (state.decisions)"
        )
    if arguments.json:
        print(msgspec.json.format(msgspec.json.encode(found)).decode())
        return
    console = Console(highlight=False)
    say(console, f"{found['id']}: {found['action']}", "bold")
    for name, text in _facts(found):
        say(console, f"{name:<12} {text}")
    show_table(console, table_of(*_table(found)))


def _table(found: Explanation) -> tuple[Sequence[str], Iterable[Sequence[str]]]:
    """The headings and rows of the costs: by class, by tag, or by action."""
    if "probabilities" in found:
        costs, chances = found["cost_by_class"], found["probabilities"]
        return ("if it is", "probability", "the action costs"), [
            (n, f"{chances[n]:.4g}", money(costs[n])) for n in costs
        ]
    if "tags" in found:
        return ("tag", "flag", "probability", "flag pays above", "label"), itertools.starmap(
            _tag_row, found["tags"].items()
        )
    rows = [
        (action, *("unknown" if cost is None else money(cost) for cost in each.values()))
        for action, each in found["costs"].items()
    ]
    return ("cost of", "if negative", "if positive", "expected"), rows


def _tag_row(name: str, tag: Explanation) -> Sequence[str]:
    figures = (
        tag["probability"] if tag["ready"] else None,
        tag.get("break_even_probability"),
        tag.get("label"),
    )
    return name, "yes" if tag["flag"] else "no", *("" if each is None else f"{each:.4g}" for each in figures)


def _facts(found: Explanation) -> Iterator[tuple[str, str]]:
    yield "because", _ground(found)
    yield "time", shown_time(found["time"])
    if found["ready"]:
        yield "probability", f"{found['probability']:.4g}"
    if found["ready"] and found.get("votes"):
        yield "votes", ", ".join(f"{voter} {vote:.4g}" for voter, vote in found["votes"].items())
    for tag, decided in found.get("tags", {"": found}).items():
        for reason in decided.get("reasons", ()):
            detail = reason.get("word", reason.get("value"))
            text = reason.get("text") or reason["field"] + ("" if detail is None else f": {detail}")
            yield "reason", f"{tag and f'{tag}, '}{text} (effect {reason['effect']:g})"
    yield "model", f"version {found['model_version']:,}"
    since = f", in force from {shown_time(found['config_since'])}" if found["config_since"] else ""
    replaced = "" if found["is_current_config"] else ", since replaced"
    yield "config", found["config"] + since + replaced
    yield "label", _label(found)
    if found.get("wait") == "dropped":
        yield "note", "it stopped waiting here early, and a later label would not be shown"
    if found["rebuilt"]:
        remade = "votes and costs" if found["as_published"] else "probability, votes, costs, model and config"
        yield "note", f"its partition has moved, and the {remade} are from scoring it again"


def _label(found: Explanation) -> str:
    label, has_ended = found["label"], found.get("wait") == "ended"
    if label is None:
        return "none came" if has_ended else "none yet"
    shown = ", ".join(label) or "no tag" if isinstance(label, list) else str(label)
    if found["label_source"]:
        return f"{shown}, from {found['label_source']} at {shown_time(found['label_time'])}"
    return f"{shown}, since no report came" if has_ended and not (label or found["label_time"]) else shown


def _ground(found: Explanation) -> str:
    threshold, break_even = found.get("threshold"), found.get("break_even_probability")
    match found["decided_by"]:
        case "rule":
            return f"the rule {found['rule']!r} matched"
        case "let_through":
            return f"it was drawn to be let through; otherwise: {found['instead_of']}"
        case "not_ready":
            return f"the model had yet to see a label{'' if 'probabilities' in found else ' of each class'}"
        case "recall":
            return f"the recall target flagged from a probability of {threshold or 0:.4g}"
        case "hyperplane":
            return "it lies on that side of BMPM's hyperplane"
        case "budget":
            price = f", which asked for an expected saving of {money(threshold)}" if threshold else ""
            return f"a cheaper action was refused by its budget{price}"
    pays = "" if break_even is None else f"; acting pays above a probability of {break_even:.4g}"
    return f"it has the lowest expected cost{pays}"
