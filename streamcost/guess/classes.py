"""Sorts a label column's values into positive, negative and unlabelled ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamcost.events.values import LabelWords, read_number
from streamcost.guess.profile import ColumnProfile
from streamcost.masking.names import words_of

# An earlier topic is the stronger hint. A topic also counts within a word, as in "isfraud".
DISPUTE_TOPICS = ("fraud", "betrug", "chargeback", "dispute", "cbk")
TOPICS = (*DISPUTE_TOPICS, "spam")
KNOWN_BEFORE = (
    "score risk prob probability rate ratio prior previous prev past last history count num nb n flagged "
    "predicted prediction rule model alert suspected check checked screening protection liability"
)
"""Beside a topic, these name something that is known before the outcome: "fraud_score", "prior_disputes"."""
MAX_SPARSE_SHARE = 0.5
"""A column about disputes that is filled less often is filled only when there is one."""

_POSITIVE_VALUES = (
    "bad urgent high positive churned default phishing scam illicit malicious attack anomaly toxic abuse"
)
_INNOCENT = "genuine legit legitimate authentic benign honest licit ham echt repaid"
# Beside another word, as in "cvv_ok", these are about a part of the event.
_FINE_ALONE = "good ok clean safe valid normal"
_NEGATIVE_VALUES = f"{_INNOCENT} ok good clean normal negative none"
# With one of these, a value that names a topic is no case of it: "ChargebackReversed".
_DENIALS = "reversed reversal won cancelled canceled withdrawn closed fee cleared passed"
_DENIED = re.compile(rf"(?:no[nt]?|kein|un)[\W_]?(?:{'|'.join(TOPICS)})", re.IGNORECASE)
_NOT_KNOWN = re.compile(
    r"""\b(?: unk | unknown | unsure | uncertain | unclear | unseen | inconclusive | indeterminate | maybe
            | (?:un|not\ (?:yet\ )?) (?: label | review | decid | determin | verif | classif | resolv | rated
                                       | check | screen | confirm | assign | assess | investigat | known) \w*
            | (?:in|under|needs|to) \ (?:review|investigation|progress) | no\ label
            | pending | awaiting | investigating | open | tbd | todo
            | unbekannt | offen | ungeprüft | inconnue? | en\ attente | desconocido | pendiente | pendente
        )\b""",
    re.VERBOSE,
)
# Without a telling name, a yes is the good class if it outnumbers the no by this much.
_MIN_ODDS_OF_GOOD = 1.5
_MAX_REASONS = 30
# Each value may come in lower, upper and title case.
_CASES_PER_VALUE = 3


class LabelClasses(NamedTuple):
    """A label's values by class. The first two are empty if the values need no config, such as 0 and 1."""

    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    is_by_rarity: bool = False
    """True if no word says what to flag, so that the rarest value was taken."""


def classes_of(column: ColumnProfile, *, yes_may_be_good: bool, any_value_is_a_case: bool) -> LabelClasses:
    """With `yes_may_be_good`, the name does not say that a yes is to be flagged.

    `any_value_is_a_case` is for a column with values such as "won" and "lost": a dispute either way.
    """
    is_sparse = column.filled_share < MAX_SPARSE_SHARE
    # A dispute that is still open is a dispute all the same.
    unlabelled = [] if any_value_is_a_case and is_sparse else _not_known(spellings_of(column))
    known = [word for word in spellings_of(column) if word not in unlabelled and word.casefold() != "na"]
    has_a_no = is_sparse or any(map(says_no, known))
    if all(yes_or_no(word) is not None for word in known):
        yes, no = ([word for word in known if yes_or_no(word) == answer] for answer in (1, 0))
        yeses, noes = (sum(column.counts[word] for word in words) for words in (yes, no))
        may_be_good = yes_may_be_good and set(column.name_parts).isdisjoint(_POSITIVE_VALUES.split())
        if yes and no and (asks_if_innocent(column) or (may_be_good and yeses > _MIN_ODDS_OF_GOOD * noes)):
            return LabelClasses(no, yes, unlabelled, is_by_rarity=not asks_if_innocent(column))
        return LabelClasses(unlabelled=unlabelled)
    positive = list(filter(tells_of_a_case, known)) or [
        word for word in known if word.casefold() in _POSITIVE_VALUES.split()
    ]
    suspect = [word for word in known if not says_no(word)]
    if not positive and has_a_no and (any_value_is_a_case or (len(suspect) == 1 < len(known))):
        positive = suspect
    # Among numbered classes, 0 is just one more.
    chosen = positive or (known if column.is_numeric else suspect or known)[-1:]
    return LabelClasses(chosen, [word for word in known if word not in chosen], unlabelled, not positive)


def _not_known(spellings: Sequence[str]) -> list[str]:
    """The values that mean "not known yet", provided that two classes remain without them."""
    worded = list(filter(_says_not_known, spellings))
    rest = [word for word in spellings if word not in worded and word.casefold() != "na"]
    numbers = {word: number for word in rest if (number := read_number(word)) is not None}
    answers = [word for word in rest if yes_or_no(word) is not None]
    if set(numbers.values()) > {0, 1} and min(numbers.values()) < 0:  # As scikit-learn marks them.
        odd = [word for word, number in numbers.items() if number < 0]
    elif len(numbers) == len(rest) - 1:
        odd = [word for word in rest if word not in numbers]
    elif len(answers) == len(rest) - 1 == 2 and len(numbers) < len(rest):
        odd = [word for word in rest if word not in answers]
    else:
        odd = []
    odd = [word for word in odd if not tells_of_a_case(word) and len(rest) - len(odd) > 1]
    return worded + odd if len(rest) > 1 else []


def _says_not_known(value: str) -> bool:
    is_worded = not value.strip("?-–—.") or _NOT_KNOWN.search(" ".join(words_of(value)))
    return bool(is_worded) and not tells_of_a_case(value)


def is_not_known(value: str) -> bool:
    """Whether a value says no more than "not known". Among many classes, "pending_transfer" is one."""
    return value.strip("?-–—.") in ("", "NA") or bool(_NOT_KNOWN.fullmatch(" ".join(words_of(value))))


def known_values(column: ColumnProfile) -> list[str]:
    """The spellings of a column's values, without those that mean "not known"."""
    spellings = spellings_of(column)
    unlabelled = _not_known(spellings)
    return [word for word in spellings if word not in unlabelled]


def asks_if_innocent(column: ColumnProfile) -> bool:
    """Whether a yes in this column means that all is well, as in "is_legit" and "not_fraud"."""
    parts = [part for part in column.name_parts if part not in ("is", "was")]
    if len(parts) == 1 and parts[0] in _FINE_ALONE.split():
        return True
    if _DENIED.match("_".join(parts)):
        return True
    other = {*KNOWN_BEFORE.split(), "not", "non", "no", *TOPICS}
    return len(parts) <= 2 and not set(parts).isdisjoint(_INNOCENT.split()) and other.isdisjoint(parts)


def tells_of_a_case(value: str) -> bool:
    """Whether a value such as "SecondChargeback" or "charge.dispute.created" reports fraud or a dispute."""
    return topic_of_value(value) is not None


def topic_of_value(value: str) -> int | None:
    words = words_of(value)
    is_no_case = any(word in f"{_DENIALS} {KNOWN_BEFORE}".split() for word in words) or _DENIED.search(value)
    return None if is_no_case else first_topic(words)


def first_topic(words: Sequence[str]) -> int | None:
    return next((n for n, topic in enumerate(TOPICS) if any(topic in word for word in words)), None)


def says_no(value: str) -> bool:
    return (
        yes_or_no(value) == 0 or value.casefold() in _NEGATIVE_VALUES.split() or bool(_DENIED.search(value))
    )


def yes_or_no(value: str) -> int | None:
    try:
        return LabelWords((), ()).read(value)
    except ValueError:
        return None


def spellings_of(column: ColumnProfile) -> list[str]:
    """The distinct values whatever their case, the commonest first. Empty if too many for a label."""
    if len(column.counts) > _CASES_PER_VALUE * _MAX_REASONS:
        return []
    rarest_first = reversed(column.counts.most_common())
    spellings = {word.casefold(): word for word, _ in rarest_first}.values()
    return sorted(spellings, key=lambda word: -column.counts[word]) if len(spellings) <= _MAX_REASONS else []
