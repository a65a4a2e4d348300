"""Validation of `[classes]` and `[tags]`: finds the settings that do not go with them."""

from collections.abc import Iterator

from streamcost.config.classes import class_key
from streamcost.config.lineage import Lineage
from streamcost.config.lists import listed_form
from streamcost.config.names import canonical, suggestion
from streamcost.config.settings import Config


def question_conflicts(config: Config) -> Iterator[str]:
    """An error message for each setting that does not go with the config's classes or tags."""
    if config.classes and config.tags:
        yield "[classes] and [tags] are two kinds of question; keep one, or run a stream for each"
    if not (table := "[classes]" if config.classes else "[tags]" if config.tags else None):
        return
    event, decision = config.event, config.decision
    unusable = {
        "[actions]": config.actions,
        "[[rules]]": config.rules,
        "[baselines]": config.baselines,
        "event.blocked": event.blocked,
        "decision.blocks": decision.blocks,
        "costs.importance": config.costs.importance,
    }
    for key in filter(unusable.get, unusable):
        yield f"{key} is for a stream with one question of yes or no, and does not go with {table}"
    yield from _classes(config) if config.classes else _tags(config)


def _classes(config: Config) -> Iterator[str]:
    assert config.classes
    event, decision, table = config.event, config.decision, config.classes.costs
    for key in config.costs.stated():
        yield f"costs.{key} does not go with [classes], whose costs are classes.costs and classes.scale"
    unusable = {
        "event.positive": event.positive,
        "event.negative": event.negative,
        "decision.min_recall": decision.min_recall,
        "decision.policy": decision.policy != "blend",
        'labels.silence = "negative"': config.labels.has_silent_negatives,
    }
    for key in filter(unusable.get, unusable):
        yield f"{key} is for labels of yes or no, and does not go with [classes]"
    if (decision.max_flag_rate or decision.max_flags) and not (table and table.is_further.any()):
        yield "with [classes], a budget limits further actions, such as a person; classes.costs has none"
    for source in config.labels.sources:
        if table and source.value is not None and class_key(str(source.value)) not in table.rows:
            hint = suggestion(str(source.value), table.classes)
            yield f"labels.sources: the value {source.value!r} is no class of classes.costs{hint}"


def _tags(config: Config) -> Iterator[str]:
    forms, event = list(map(listed_form, config.tags)), config.event
    for name, tag in config.tags.items():
        if forms.count(listed_form(name)) > 1:
            yield f"tags.{name} is there twice: names that differ only in case or spacing are the same"
        if bool(tag.max_flags) != bool(tag.per):
            yield f'tags.{name}.max_flags and tags.{name}.per go together, as in max_flags = 2000, per = "1d"'
        if tag.max_flags and tag.max_flag_rate:
            yield f"tags.{name}.max_flags and tags.{name}.max_flag_rate are two budgets; keep one"
        if tag.label and canonical(tag.label) in (canonical(event.id), canonical(event.time_name)):
            yield f"tags.{name}.label is {tag.label!r}, which is the event's id or time"
    hidden = Lineage(config).known_only_with_the_label()
    for key, cost in config.costs.stated().items():
        if late := cost.fields & hidden:
            yield f"costs.{key} uses {min(late)!r}, which is known only with the label; a tag's costs cannot"
    for source in config.labels.sources:
        if source.value is not None and listed_form(source.value) not in forms:
            hint = suggestion(str(source.value), config.tags)
            yield f"labels.sources: with [tags], a value names a tag, and {source.value!r} is none{hint}"
