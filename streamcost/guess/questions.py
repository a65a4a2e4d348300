"""Guesses whether a file's label is one of many classes, or several tags, rather than yes or no."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from streamcost.config.classes import LONGEST_NAME, MOST_CLASSES
from streamcost.config.lists import listed_form
from streamcost.events.labels import items_of
from streamcost.events.scalars import spelled_out
from streamcost.guess import roles
from streamcost.guess.classes import KNOWN_BEFORE, is_not_known, says_no, tells_of_a_case, yes_or_no
from streamcost.guess.evidence import SURE_Z, text_signal
from streamcost.guess.label import Evidence, LabelGuess, guess_label
from streamcost.guess.other_answers import describes_the_document, texts_of_documents
from streamcost.guess.personal import is_personal
from streamcost.guess.profile import ColumnProfile
from streamcost.masking.names import words_of

# In each list, an earlier word is the stronger hint. Those of subjects count only beside a text.
_LABEL_NAMES = ("label", "labels", "class", "classes", "target", "targets", "y")
_SUBJECT_NAMES = (
    "intent queue topic topics category categories tag tags department team group newsgroup genre genres "
    "section sentiment folder kategorie categorie catégorie categoria categoría thema abteilung"
)
# Beside a hint, these leave its meaning as it is: "true_label", "class_name", but not "travel_class".
_FILLERS = "true gold final correct actual assigned id index name names text"
_DECISION_NAMES = "outcome verdict relevant included"
_MIN_CLASSES = 3
# With fewer rows for each value, a column holds names or ids.
_MIN_ROWS_PER_NAMED_CLASS, _MIN_ROWS_PER_CLASS = 2, 10
_MIN_AGREEMENT_OF_VOTERS = 0.3
_MOST_TRIED_ON_TEXT = 12

Answers = list[frozenset[str] | None]


@dataclass(frozen=True)
class QuestionGuess:
    """Guessed classes or tags, and the columns that hold them."""

    has_tags: bool
    columns: Sequence[ColumnProfile]
    """The label's column, or one for each tag."""
    answers: Answers
    """Each event's class, or its tags; None where it has no label."""
    unlabelled: Sequence[str] = ()
    rivals: Sequence[ColumnProfile] = ()
    """The columns that might as well be the label."""

    @property
    def label(self) -> ColumnProfile | None:
        """The column for `event.label`; None where each tag has its own."""
        return self.columns[0] if len(self.columns) == 1 else None

    @property
    def is_well_named(self) -> bool:
        return self.label is None or _name_rank(self.label) < math.inf

    @property
    def labelled(self) -> int:
        return len(self.answers) - self.answers.count(None)

    def counts(self) -> Counter[str]:
        return Counter(name for answer in self.answers for name in sorted(answer or ()))

    def against_the_rest(self, name: str) -> LabelGuess:
        """One class or tag as a label of yes or no."""
        values = [None if answer is None else int(name in answer) for answer in self.answers]
        return LabelGuess(ColumnProfile(name, values), Evidence.PLAIN_NAME, (), ())


def guess_question(
    columns: Sequence[ColumnProfile], texts: Sequence[ColumnProfile] | None = None
) -> QuestionGuess | None:
    """The classes or tags among the columns; None if a label of yes or no is likelier.

    `texts` are the documents that the columns are about, if those are not among the columns.
    """
    texts = texts_of_documents(columns) if texts is None else texts
    binary = guess_label(columns)
    found = (_in_one_column(column) for column in columns if texts or _is_called_label(column))
    candidates = sorted(filter(None, found), key=lambda each: _name_rank(each.columns[0]))
    texts = [text for text in texts if all(text not in each.columns for each in candidates)]
    best = _best_named(candidates, binary, texts) or _in_own_fields(columns, binary, texts)
    if best is None and texts and not (binary and (binary.is_well_named or _follows(texts, binary.column))):
        signals = {n: _signal(texts, each) for n, each in enumerate(candidates[:_MOST_TRIED_ON_TEXT])}
        if signals and max(signals.values()) >= SURE_Z:
            best = candidates[max(signals, key=signals.__getitem__)]
    if best is None or (best.label and _is_called_label(best.label)):
        return best
    rivals = [each.columns[0] for each in candidates if each.is_well_named or not best.is_well_named]
    rivals += [binary.column] if binary else []
    return replace(best, rivals=[column for column in dict.fromkeys(rivals) if column not in best.columns])


def _best_named(
    candidates: Sequence[QuestionGuess], binary: LabelGuess | None, texts: Sequence[ColumnProfile]
) -> QuestionGuess | None:
    """The candidate with the best name, unless the label of yes or no has the better claim."""
    best = candidates[0] if candidates and candidates[0].is_well_named else None
    if best is None or not (texts or _is_called_label(best.columns[0])):
        return None
    if binary is None:
        return best
    if binary.column in best.columns:
        return None if _is_yes_or_no(best, binary, are_documents=bool(texts)) else best
    if binary.evidence is Evidence.TOPIC_IN_VALUES and texts and _is_called_label(best.columns[0]):
        return best
    if binary.is_well_named:
        return None
    is_likelier = _is_called_label(best.columns[0]) or _signal(texts, best) >= SURE_Z
    return best if is_likelier or not _follows(texts, binary.column) else None


def _is_yes_or_no(question: QuestionGuess, binary: LabelGuess, *, are_documents: bool) -> bool:
    """Whether a label's several values still come to a yes or a no, as "spam", "ham" and "unsure" do."""
    if question.has_tags:
        return not are_documents and any(map(tells_of_a_case, question.counts()))
    if len(binary.positive) + len(binary.negative) < _MIN_CLASSES:
        return True
    if binary.is_by_rarity:
        return False
    # Beside "positive" and a third value, "negative" is a sentiment.
    words = {word for value in binary.negative for word in words_of(value)} - {"negative"}
    return not are_documents or "inbox" in words or any(says_no(word) for word in words if len(word) > 1)


def _in_one_column(column: ColumnProfile) -> QuestionGuess | None:
    """The classes or tags that a column would hold, if its values can be such."""
    is_named = _name_rank(column) < math.inf
    if column.is_date or not _may_be_named_classes(column) or (column.is_text and not is_named):
        return None
    unlabelled = [
        text for text in column.counts if is_not_known(text) or (column.is_numeric and text == "-1")
    ]
    values = [
        value if text and text not in unlabelled else None
        for value, text in zip(column.values, column.texts, strict=True)
    ]
    answers = _spelled_alike([None if value is None else items_of(value) for value in values])
    has_tags = _are_lists(answers, column)
    if not has_tags and not _is_bracketed(column):
        answers = _spelled_alike([None if value is None else [value] for value in values])
    question = QuestionGuess(has_tags, [column], answers, unlabelled)
    names = question.counts()
    rows_each = _MIN_ROWS_PER_NAMED_CLASS if is_named else _MIN_ROWS_PER_CLASS
    if not names or max(map(len, names)) > LONGEST_NAME or names.total() < rows_each * len(names):
        return None
    # A list under any other name, such as a paper's keywords, is known beforehand.
    fits = is_named and len(names) > 1 if has_tags else _MIN_CLASSES <= len(names) <= MOST_CLASSES
    return question if fits else None


def _may_be_named_classes(column: ColumnProfile) -> bool:
    """Whether the values may be names of classes, or their numbers counted from 0 or 1."""
    if column.is_numeric and not any("," in text for text in column.counts):
        is_numbered = column.is_whole and min(column.finite) >= -1
        is_numbered = is_numbered and max(column.finite) <= 2 * len(column.counts)
        return _name_rank(column) < math.inf and (
            is_numbered or (column.is_whole and roles.is_category(column))
        )
    return bool(column.counts) and not is_personal(column) and not roles.names_a_party(column)


def _spelled_alike(rows: Sequence[Sequence[object] | None]) -> Answers:
    """The names in each row. Of those that the engine takes for one, the first spelling stands."""
    first: dict[str, str] = {}

    def names(items: Sequence[object]) -> frozenset[str]:
        return frozenset(first.setdefault(listed_form(n), n) for n in map(spelled_out, items) if n)

    return [None if items is None else names(items) for items in rows]


def _is_bracketed(column: ColumnProfile) -> bool:
    return all(text[0] in "[{" and text[-1] in "]}" for text in column.counts)


def _are_lists(answers: Answers, column: ColumnProfile) -> bool:
    """Whether events have several names each. "Food, drink" is one class unless its parts also come alone."""
    distinct = {answer for answer in answers if answer is not None}
    if _is_bracketed(column):
        return any(len(answer) != 1 for answer in distinct)
    company = Counter(name for answer in distinct for name in answer)
    several = [answer for answer in distinct if len(answer) > 1]
    return 2 * sum(all(company[name] > 1 for name in answer) for answer in several) > len(several)


def _in_own_fields(
    columns: Sequence[ColumnProfile], binary: LabelGuess | None, texts: Sequence[ColumnProfile]
) -> QuestionGuess | None:
    """Tags in adjacent columns of yes or no, if the label is just one of them and the text tells several."""
    if not (texts and binary and _is_a_flag(label := binary.column)):
        return None
    if _is_called_label(label) or not set(label.name_parts).isdisjoint(_DECISION_NAMES.split()):
        return None
    run = next(run for _, group in groupby(columns, _is_a_flag) if label in (run := list(group)))
    run = [
        c for c in run if not describes_the_document(c, label) and _known_before(c) <= _known_before(label)
    ]
    told = sum(_follows(texts, column) for column in run[:_MOST_TRIED_ON_TEXT])
    if told < (3 if binary.is_well_named else 2) or _are_voters(run):
        return None
    answers: Answers = [
        frozenset(c.name for c, text in zip(run, row, strict=True) if text and yes_or_no(text))
        if any(row)
        else None
        for row in zip(*(column.texts for column in run), strict=True)
    ]
    return QuestionGuess(True, run, answers)


def _is_a_flag(column: ColumnProfile) -> bool:
    return 0 < len(column.counts) <= _MOST_TRIED_ON_TEXT and None not in map(yes_or_no, column.counts)


def _known_before(column: ColumnProfile) -> bool:
    return not set(column.name_parts).isdisjoint(KNOWN_BEFORE.split())


def _are_voters(run: Sequence[ColumnProfile]) -> bool:
    """Whether the columns are named alike and all agree, as "rater_1" and "rater_2" do."""
    if not set.intersection(*(set(column.name_parts) - {"is", "has"} for column in run)):
        return False
    meanings = {text: yes_or_no(text) for column in run for text in column.counts}
    table = np.array([[meanings.get(text) or 0 for text in column.texts] for column in run])
    return bool(table.std(axis=1).all() and np.corrcoef(table).min() > _MIN_AGREEMENT_OF_VOTERS)


def _follows(texts: Sequence[ColumnProfile], column: ColumnProfile) -> bool:
    return bool(texts) and text_signal(texts, column) >= SURE_Z


def _signal(texts: Sequence[ColumnProfile], question: QuestionGuess) -> float:
    [(commonest, _)] = question.counts().most_common(1)
    return text_signal(texts, question.against_the_rest(commonest).column)


def _is_called_label(column: ColumnProfile) -> bool:
    return _name_rank(column) < len(_LABEL_NAMES)


def _name_rank(column: ColumnProfile) -> float:
    """How well a name fits a label of classes or tags, lower being better; infinite if it does not."""
    parts = [part for part in column.name_parts if part not in _FILLERS.split()]
    if len(parts) == 1 and parts[0] in _LABEL_NAMES:
        return _LABEL_NAMES.index(parts[0]) + 0.5 * column.is_numeric + 0.1 * (len(column.name_parts) > 1)
    hints = [*_LABEL_NAMES, *_SUBJECT_NAMES.split()]
    if not 0 < len(parts) <= 2 or parts[-1] not in hints or _known_before(column):
        return math.inf
    return len(parts) * len(hints) + hints.index(parts[-1]) + 0.5 * column.is_numeric
