"""Validation across settings: finds those that are each valid but contradict one another."""

import itertools
import math
import re
from collections.abc import Iterator
from graphlib import CycleError
from pathlib import Path

from streamcost.config.expression import Expression
from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical, suggestion
from streamcost.config.privacy import Privacy
from streamcost.config.questions import question_conflicts
from streamcost.config.settings import PASS, VOTERS, Config, Handling
from streamcost.config.syntax import Field, Operation, results, walk
from streamcost.config.zones import zone_of

RESERVED_POLICIES = frozenset({"streamcost", "never", "always", "blend", *VOTERS})
"""The ledger's own policy names, which a baseline may not take."""
WITHOUT_RULES = "without rules"
"""The name of the ledger's policy that ignores the rules, where there are any. Part of the state format."""


def conflicts(config: Config) -> Iterator[str]:
    """An error message for each conflict in the config."""
    of_records = (question_conflicts, _fields, _event, _times, _costs, _labels, _history)
    for check in (*of_records, _decision, _actions, _rules, _expressions, _headers, _ledger, _service):
        yield from check(config)


def _fields(config: Config) -> Iterator[str]:
    names = list(map(canonical, config.fields))
    for name in config.fields:
        if names.count(canonical(name)) > 1:
            yield f"fields.{name} is there twice: names that differ only in case or spacing are the same"
        if name.startswith("@"):
            yield f"fields.{name}: names that begin with @ are for the parts of a Kafka record"
    try:
        Lineage(config).in_order()
    except CycleError as error:
        yield f"fields: these are made from one another: {', '.join(error.args[1][1:])}"


def _times(config: Config) -> Iterator[str]:
    if config.input.time_unit is not None and config.input.time_unit <= 0:
        yield 'input.time_unit has to be above 0, such as "1h"'
    if config.input.time_unit and config.event.time_format == "excel":
        yield 'input.time_unit and event.time_format = "excel" both say what a number means; keep one'
    for name, meaning in config.input.time_zones.items():
        if zone_of(meaning) is None:
            yield (
                f'input.time_zones.{name}: {meaning!r} is neither an offset such as "+01:00" '
                'nor a zone such as "Europe/London"'
            )


def _event(config: Config) -> Iterator[str]:
    event = config.event
    for one, other in itertools.combinations(("positive", "negative", "unlabelled"), 2):
        words, others = ({str(word).casefold() for word in getattr(event, key)} for key in (one, other))
        if both := words & others:
            yield f"event.{one} and event.{other} both hold {min(both)!r}"
    for one, other in itertools.combinations(("text", "categories", "dates"), 2):
        if both := set(map(canonical, getattr(event, one))) & set(map(canonical, getattr(event, other))):
            yield f"event.{one} and event.{other} both hold {min(both)!r}"
    if len({canonical(name) for name in (event.id, event.time_name, event.label)}) < 3:
        yield "event.id, event.time and event.label must name three different fields"

    hidden = Lineage(config).known_only_with_the_label()
    scored = {
        "event.features": event.features or (),
        "event.text": event.text,
        "event.dates": event.dates,
        "history.keys": config.history.key_fields,
        "history.values": config.history.values,
        "history.places": config.history.place_fields,
        "output.copy": config.output.copy,
        "output.key": [config.output.key or ""],
    }
    for key, names in scored.items():
        if leaks := hidden.intersection(map(canonical, names)):
            yield f"{key} holds {min(leaks)!r}, which is known only with the label"
    if taken := RESERVED_POLICIES.union([WITHOUT_RULES] if config.rules else []).intersection(
        config.baselines
    ):
        yield f"baselines.{min(taken)}: the ledger uses this name itself; choose another"


def _costs(config: Config) -> Iterator[str]:
    costs = config.costs
    stated = costs.stated()
    if costs.importance and len(stated) > 1:
        yield f"costs.importance replaces the four costs, but costs.{next(iter(stated))} is set too"
    for key, formula in stated.items():
        if canonical(config.event.label) in Lineage(config).with_inputs(formula.fields):
            yield f"costs.{key} uses the label; give each outcome its own cost instead"
    for name, entries in costs.tables.items():
        if not all(map(math.isfinite, entries.values())):
            yield f"costs.tables.{name} holds a number that is not finite"


def _labels(config: Config) -> Iterator[str]:
    labels, costs = config.labels, config.costs
    if labels.sources and labels.silence is None:
        yield (
            'labels.silence must be stated when there are labels.sources: "negative" if only '
            'positives are ever reported, "drop" if no label means nothing'
        )
    for source in labels.sources:
        if source.label is not None and source.value is not None:
            yield f"labels.sources: {source.topic!r} has both label and value; keep one"
        if source.where is None and config.kafka and source.topic == config.kafka.events:
            yield (
                f"labels.sources: the topic {source.topic!r} has two roles; "
                "give the source a `where` that tells its labels from the events"
            )
    for one, other in itertools.permutations(labels.sources, 2):
        if one.name in (labels.name_of(other), other.topic):
            yield f"labels.sources: {one.name!r} names two sources; give each a name of its own"
    for earlier, later in itertools.combinations(labels.sources, 2):
        if earlier.topic == later.topic and earlier.where is None:
            yield (
                f"labels.sources: the topic {later.topic!r} has two roles, and its first source takes every "
                "record; give that one a `where`"
            )
    if labels.delay and config.event.label_time:
        yield "labels.delay and event.label_time both say when labels arrive; keep one"
    if labels.delay and labels.delay >= labels.wait:
        yield f"labels.delay ({labels.delay}) must be shorter than labels.wait ({labels.wait})"

    if labels.silence == "negative" and labels.silence_flagged == "drop":
        yield (
            'labels.silence_flagged = "drop" has been removed; if a flag hides the outcome, '
            "set blocks = true in [decision], or in each of [actions] that does"
        )
    if labels.has_silent_negatives:
        outcome = Lineage(config).outcome_fields()
        needed: set[str] = set()
        for formula, default in ((costs.false_positive, "cost_fp"), (costs.true_negative, "cost_tn")):
            needed |= outcome & (formula.fields if formula else {default})
        if late := costs.importance.fields if costs.importance else needed:
            yield (
                f'labels.silence = "negative" cannot cost a silent event: the cost of a negative '
                f"needs {min(late)!r}, which comes only with a label"
            )


def _history(config: Config) -> Iterator[str]:
    history = config.history
    if any(not isinstance(key, str) and len(key) != 2 for key in history.keys):
        yield 'history.keys: a list within it is a pair, and needs two fields, as in ["device", "card"]'
    keys = [(canonical(key),) if isinstance(key, str) else tuple(map(canonical, key)) for key in history.keys]
    values: list[tuple[str, ...]] = [(canonical(value),) for value in history.values]
    roles: list[tuple[str, ...]] = [(canonical(key),) for group in history.same for key in group]
    places = [tuple(map(canonical, place)) for place in history.places]
    for name, entries in (("keys", keys), ("values", values), ("same", roles), ("places", places)):
        for entry in entries:
            if entries.count(entry) > 1 or len(set(entry)) < len(entry):
                yield f"history.{name} holds {entry[0]!r} twice"
    for role in roles:
        if role not in keys:
            hint = suggestion(role[0], [key[0] for key in keys if len(key) == 1]) or "; add it there"
            yield f"history.same holds {role[0]!r}, which is not one of history.keys{hint}"
    if values and not any(len(key) == 1 for key in keys):
        yield 'history.values are compared with the past of an entity; name one, as in keys = ["card"]'
    if len({span.counts_events for span in history.spans}) > 1:
        yield "history.spans mixes durations and counts of events; keep one kind"


def _decision(config: Config) -> Iterator[str]:
    decision = config.decision
    if config.model.embeddings and not (config.event.text and "vectors" in config.model.voters):
        yield 'model.embeddings needs the fields to embed in event.text, and "vectors" in model.voters'
    if decision.policy != "blend" and decision.policy not in config.model.voters:
        yield f"decision.policy = {decision.policy!r} needs that voter in model.voters"


def _actions(config: Config) -> Iterator[str]:
    for name, handling in config.handlings.items():
        key = f"actions.{name}" if config.actions else "decision"
        if bool(handling.max_flags) != bool(handling.per):
            yield f'{key}.max_flags and {key}.per go together, as in max_flags = 2000, per = "1d"'
        if handling.max_flags and handling.max_flag_rate:
            yield f"{key}.max_flags and {key}.max_flag_rate are two budgets; keep one"
        if handling.let_through and not handling.blocks:
            yield f"{key}.let_through is a share of the events that would be blocked; set {key}.blocks = true"
    if PASS in config.actions:
        yield "actions.pass: passing is always on offer, at costs.false_negative and costs.true_negative"
    if config.actions and config.costs.importance:
        yield "costs.importance cannot price several actions; set costs.false_negative instead"
    for key in Handling.__struct_fields__:
        if config.actions and getattr(config.decision, key):
            yield f"decision.{key} is for the single flag, which [actions] replace; move it to an action"


def _rules(config: Config) -> Iterator[str]:
    names = [rule.name for rule in config.rules]
    for rule in config.rules:
        if names.count(rule.name) > 1:
            yield f"rules: two are named {rule.name!r}, and the ledger tells them apart by name"
        if rule.action not in config.action_names:
            choices = ", ".join(map(repr, config.action_names))
            yield f"rules.{rule.name}: {rule.action!r} is not one of {choices}"


def _expressions(config: Config) -> Iterator[str]:
    costs = {f"costs.{key}": formula for key, formula in config.costs.stated().items()}
    others = costs | {f"fields.{name}": formula for name, formula in config.fields.items()}
    others |= {f"labels.sources[{n}].where": s.where for n, s in enumerate(config.labels.sources) if s.where}
    others |= {"event.where": config.event.where} if config.event.where else {}
    hidden = Lineage(config).known_only_with_the_label()
    for key, expression in (others | config.expressions()).items():
        for table in sorted(expression.tables - config.costs.tables.keys()):
            yield f"{key}: there is no costs.tables.{table}{suggestion(table, config.costs.tables)}"
        for name in sorted(expression.lists - config.lists.keys()):
            yield f"{key}: there is no lists.{name}{suggestion(name, config.lists)}"
        if key not in others and (leaks := expression.fields & hidden):
            yield f"{key} uses {min(leaks)!r}, which is known only with the label"
        yield from _misuses(key, expression, config)


def _misuses(key: str, expression: Expression, config: Config) -> Iterator[str]:
    """Find the parts of an expression that cannot work under this key."""
    section = key.partition(".")[0]
    if section not in ("rules", "baselines"):
        if expression.queries:
            yield f"{key}: {expression.queries[0].text} reads the history, which only rules and baselines can"
        if expression.reads_probability:
            yield f"{key}: @probability is known only to rules and baselines"
    for query in expression.queries:
        if query.window and config.history.spans[0].counts_events:
            yield f"{key}: {query.text} needs the events' times, but history.spans are counts of events"
    if section != "fields":
        for result in results(expression.root):
            if isinstance(result, str) or (isinstance(result, Operation) and result.symbol == "lower"):
                yield f"{key} gives text, where a number or a condition is needed"
    for node in walk(expression.root):
        match node:
            case Operation("in", (_, Field(name))) if name in config.lists:
                yield f"{key}: `in {name}` reads a field of that name; write lists.{name} for the list"


def _headers(config: Config) -> Iterator[str]:
    """Check that each of output.headers can reach POST /events.

    HTTP allows few characters in a header's name, and the server drops any name with an underscore.
    """
    if not config.http.ingest:
        return
    for name in config.output.headers:
        if (spelling := re.sub(r"[^A-Za-z0-9!#$%&'*+.^`|~-]+", "-", name)) != name:
            yield (
                f"output.headers: a header named {name!r} cannot reach POST /events; "
                f"name it {spelling!r}, here and in the requests"
            )


def _ledger(config: Config) -> Iterator[str]:
    names = list(map(canonical, config.ledger.by))
    for name in config.ledger.by:
        if names.count(canonical(name)) > 1:
            yield f"ledger.by has {name!r} twice"
        elif name in Privacy(config):
            yield f"ledger.by: {name!r} is in event.private, so its values cannot be shown"


def _service(config: Config) -> Iterator[str]:
    for name, server, port in (("http", config.http, 9464), ("desk", config.desk, 9470)):
        try:
            if server:
                server.address()
        except ValueError:
            listen = server and server.listen
            yield f'{name}.listen: {listen!r} is not a host and port such as "127.0.0.1:{port}"'
    try:
        "text".encode(config.input.encoding or "utf-8")
    except (LookupError, ValueError):
        yield f"input.encoding: {config.input.encoding!r} is not a known encoding"

    kafka, files = config.kafka, config.files
    if config.http.ingest and files and files.events == Path("-"):
        yield "http.ingest appends to files.events, which therefore cannot be standard input"
    if kafka and files:
        yield "[kafka] and [files] are two inputs; keep one"
    if kafka:
        try:
            kafka.start_time()
        except ValueError:
            yield f'kafka.start: {kafka.start!r} is not "earliest", "latest" or an ISO 8601 time'
        topics = [kafka.events, kafka.predictions, kafka.dead_letters, kafka.lessons]
        topics += config.label_topics
        for topic in filter(None, topics):
            if topics.count(topic) > 1:
                yield f"kafka: the topic {topic!r} has two roles; each needs its own"
