"""Every field that a config names, with the key that names it."""

from collections.abc import Iterator

from streamcost.config.settings import Config, LabelSource

Mention = tuple[str, str]
"""The config's key, and the field's name as it is written there."""


def in_events(config: Config) -> Iterator[Mention]:
    event, output = config.event, config.output
    lists = {
        "event.id": [event.id],
        "event.time": event.time_fields,
        "event.features": event.features or (),
        "event.text": event.text,
        "event.categories": event.categories,
        "event.dates": event.dates,
        "history.keys": config.history.key_fields,
        "history.values": config.history.values,
        "history.places": config.history.place_fields,
        "ledger.by": config.ledger.by,
        "output.copy": output.copy,
        "output.key": [output.key] if output.key else [],
    }
    formulas = {f"costs.{key}": formula for key, formula in config.costs.stated().items()}
    lists |= {key: sorted(formula.fields) for key, formula in (formulas | config.expressions()).items()}
    return ((key, name) for key, names in lists.items() for name in names)


def in_any_record(config: Config) -> Iterator[Mention]:
    event = config.event
    lists = {
        "event.label": [event.label],
        "event.label_time": [event.label_time] if event.label_time else [],
        "event.outcome": event.outcome,
        "event.ignore": event.ignore,
        "event.private": event.private,
        "event.public": event.public,
        "event.where": sorted(event.where.fields) if event.where else [],
    }
    lists |= {f"tags.{name}.label": [tag.label] for name, tag in config.tags.items() if tag.label}
    lists |= {f"fields.{name}": sorted(formula.fields) for name, formula in config.fields.items()}
    return ((key, name) for key, names in lists.items() for name in names)


def in_labels(source: LabelSource) -> Iterator[Mention]:
    lists = {
        "id": [source.id] if source.id else [],
        "label": [source.label] if source.label else [],
        "time": source.time_fields,
        "where": sorted(source.where.fields) if source.where else [],
    }
    return ((f"labels.sources.{key}", name) for key, names in lists.items() for name in names)


def named_fields(config: Config) -> set[str]:
    mentions = [*in_events(config), *in_any_record(config)]
    mentions += [mention for source in config.labels.sources for mention in in_labels(source)]
    return {name for _, name in mentions} | {baseline.field for baseline in config.baselines.values()}
