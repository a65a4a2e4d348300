"""Writes the label, and [classes] or [tags], for a file that has classes or tags."""

import re

import numpy as np

from streamcost.config.classes import class_key
from streamcost.config.settings import MAX_TAGS
from streamcost.guess.costs import balancing_cost
from streamcost.guess.event_section import EventSection
from streamcost.guess.questions import QuestionGuess
from streamcost.guess.toml_text import TomlSection, listed, toml
from streamcost.replay.label_order import LabelOrder

# Each tag has a model of its own, so a list's rare tags are left for the user to add.
_MOST_LISTED_TAGS, _MIN_EXAMPLES = 20, 5


def assign_label(
    question: QuestionGuess, event: EventSection, warnings: list[str], *, is_apart: bool
) -> None:
    """Set the label's keys in [event], and warn where the guess is unsure."""
    label, counts = question.label, question.counts()
    if is_apart:
        event.assign("label", None, "", "the labels come from labels.sources")
    elif label is None:
        event.take(question.columns)
        event.assign("label", None, "", "each of [tags] has a field of its own")
    else:
        why = "a list of tags" if question.has_tags else f"one of {len(counts):,} classes"
        event.assign("label", label, f"{why}, on {question.labelled:,} records", "")
    if question.unlabelled:
        event.set("unlabelled", question.unlabelled, "guess: not known, so scored but not learned")

    others = f". Other candidates: {listed(question.rivals)}" if question.rivals else ""
    if label is None:
        warnings.append(
            f"{listed(question.columns)} were taken for tags; "
            f"take out of [tags] any that is known earlier{others}"
        )
        return
    name = toml(label.name)
    if not question.is_well_named:
        warnings.append(
            f"no column is named like a label; {name} is only a guess, so check event.label{others}"
        )
    elif others:
        warnings.append(f"{name} was taken for the label; check event.label{others}")
    if not question.has_tags and not any(column.is_text for column in event.unassigned):
        warnings.append(
            f"{name} was taken for one of {len(counts):,} classes. To flag just one instead, name it in "
            'event.positive, set event.negative = "*", and replace [classes] with [costs]'
        )
    phrases = [words for words in map(str.split, counts) if len(words) > 1]
    if 2 * sum(all(word in counts for word in words) for words in phrases) > len(phrases):
        warnings.append(f"{name} seems to hold several tags with spaces between them; put commas there")
    blanks = label.texts.count("")
    if question.has_tags and blanks and not is_apart and frozenset() not in question.answers:
        warnings.append(
            f"{name} is blank in {blanks:,} records, which are not learned from; if they have no tag, "
            'write [] there, or set labels.silence = "negative"'
        )
    if not question.has_tags and _is_sorted(question):
        warnings.append(
            f"the file seems to be sorted by {name}, which flatters a replay; sort it by time instead"
        )


def question_sections(question: QuestionGuess, warnings: list[str]) -> list[TomlSection]:
    return _tags(question, warnings) if question.has_tags else [_classes()]


def _classes() -> TomlSection:
    section = TomlSection("[classes]")
    section.lines.append("# A wrong class costs 1 until you put in your own costs; see docs/documents.md.")
    section.set("# costs", "costs.csv", "a row for each class, a column for each action")
    return section


def _tags(question: QuestionGuess, warnings: list[str]) -> list[TomlSection]:
    costs, tags, counts = TomlSection("[costs]"), TomlSection("[tags]"), question.counts()
    costs.lines.append("# The savings are only as true as these and the tags' own. Put in yours.")
    costs.set("false_positive", 1, "guess: a false alarm. A tag's miss makes both its answers weigh the same")
    if question.label is None:
        names = [column.name for column in question.columns[:MAX_TAGS]]
    else:
        commonest = counts.most_common(_MOST_LISTED_TAGS)
        names = [name for name, count in commonest if count >= min(_MIN_EXAMPLES, commonest[0][1])]
        if len(names) < len(counts):
            warnings.append(
                f"[tags] has the commonest {len(names)} of {len(counts):,}; add any other that you need"
            )
    for name in names:
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml(name)
        if question.label is None:
            tags.set(f"{key}.label", name)
        miss = balancing_cost(question.labelled - counts[name], counts[name])
        tags.set(f"{key}.false_negative", miss, f"guess: {counts[name]:,} of {question.labelled:,} have it")
    return [costs, tags]


def _is_sorted(question: QuestionGuess) -> bool:
    order = LabelOrder()
    order.add(np.array([class_key(name) for answer in question.answers for name in answer or ()], np.int32))
    return order.is_sorted
