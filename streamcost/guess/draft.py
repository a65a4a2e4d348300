"""Writes the config that `init` prints, with a comment on each guess."""

import json
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.files.dates import SAMPLE_TIMES, infer_time_format
from streamcost.guess import roles
from streamcost.guess.history import guess_dates, guess_keys
from streamcost.guess.leaks import find_leak
from streamcost.guess.sample import ColumnProfile, FileSample, read_sample

# Comments are aligned here, past most settings.
_COMMENT_COLUMN = 34
# With this many of each class, labels that change only once mean a sorted file, not chance.
_MIN_SORTED_EXAMPLES = 10
_CENTS_PER_UNIT = 100
# A placeholder: looking into an alert costs this part of the typical amount. The comment says "a fifth".
_ALERTS_PER_AMOUNT = 5
# The example table of rates fits on a line.
_MAX_CURRENCIES = 10
# A larger cost is written with an exponent, well before it could overflow TOML's integers.
_MAX_WHOLE_COST = 1e15


class ConfigDraft:
    """A guessed config as TOML `text`, and `warnings` for the user. A column gets one role at most."""

    def __init__(self, sample: FileSample) -> None:
        self.warnings = list(sample.notes)
        self._columns = sample.columns
        self._unassigned = list(sample.columns)
        self._labels: list[int | None] = []
        self._blank_is_negative = False
        self._has_times = False
        self._time: ColumnProfile | None = None
        self._time_format: str | None = None
        records = len(sample.columns[0].values)
        self._lines = [f"# Guessed from the first {records:,} records. Check each line marked as a guess."]

        self._section("event")
        self._id_and_time()
        self._label()
        amount = roles.guess_amount(self._unassigned)
        keys = self._features(amount)
        self._history(keys, amount)
        self._section("costs")
        self._costs(amount)
        self._labels_and_input(sample)

    @property
    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def _id_and_time(self) -> None:
        self._assign(
            "id", roles.guess_id(self._unassigned), "it never repeats", "events are numbered by position"
        )
        time = self._time = roles.guess_time(self._unassigned)
        self._assign("time", time, "when the event happened", "the file's order is taken as it is")
        times = [word for word in time.texts if word] if time else []
        self._has_times = bool(times)
        try:
            if time_format := infer_time_format(times[:SAMPLE_TIMES], times):
                self._time_format = time_format
                self._set("time_format", time_format, "guess: the only reading that fits")
        except ValueError as error:
            self.warnings.append(f"in the sample, {error}")
            self._set("# time_format", "%d/%m/%Y", 'or "%m/%d/%Y": the sample fits both')

    def _label(self) -> None:
        label = roles.guess_label(self._unassigned)
        if label is None:
            self._assign("label", None, "", "set this to the column that holds the outcome")
            self.warnings.append("no column looks like a label; nothing is learned until event.label is set")
            return
        if not label.is_well_named:
            self.warnings.append(
                f"no column is named like a label; {_toml(label.column.name)} is only the last one "
                "with two values, so check event.label"
            )
        self._labels = label.values()
        if set(self._labels) == {1, None}:
            self._blank_is_negative = True
            self._labels = [value or 0 for value in self._labels]
        classes = Counter(self._labels)
        known = classes[0] + classes[1]
        self._assign("label", label.column, f"{classes[1]:,} of {known:,} are to be flagged", "")
        if label.positive:
            self._set("positive", label.positive, "guess: what should be flagged")
        if label.negative:
            self._set("negative", label.negative)
        runs = sum(1 for _ in groupby(value for value in self._labels if value is not None))
        if runs == 1 or (runs == 2 and min(classes[0], classes[1]) >= _MIN_SORTED_EXAMPLES):
            self.warnings.append(
                f"{_toml(label.column.name)} hardly changes in the sample; if the file is sorted by it, "
                "sort it by time instead"
            )

    def _features(self, amount: ColumnProfile | None) -> list[ColumnProfile]:
        """Returns the keys for the history."""
        leaks = {
            column: how
            for column in self._unassigned
            if not _is_cost(column) and (how := find_leak(column, self._labels))
        }
        for column, how in leaks.items():
            self.warnings.append(
                f"{_toml(column.name)} gives the label away: {how}. It is kept from the model; "
                "take it out of event.outcome only if it is known before the outcome is"
            )
        self._assign_all("outcome", list(leaks), "gives the label away, so it is never used for scoring")
        self._assign_all("text", [column for column in self._unassigned if column.is_text], "read as words")
        dates = guess_dates(self._unassigned, self._time, self._time_format)
        self._assign_all("dates", dates, "each counts as its age at the event")
        keys = guess_keys([column for column in self._unassigned if column is not amount])
        self._assign_all(
            "ignore",
            list(filter(roles.never_recurs, self._unassigned)),
            "later dates, or different in every row",
        )
        codes = [c for c in self._unassigned if roles.is_category(c) or (c in keys and c.is_numeric)]
        self._assign_all("categories", codes, "numbers that are names")
        return keys

    def _history(self, keys: list[ColumnProfile], amount: ColumnProfile | None) -> None:
        if keys:
            self._section("history")
            self._set("keys", [column.name for column in keys], "guess: what each of these did is remembered")
            if amount in self._unassigned and amount is not None:
                self._set("values", [amount.name], "guess: compared with each one's own past")

    def _costs(self, amount: ColumnProfile | None) -> None:
        if {"cost_fn", "cost_fp"} <= {canonical(column.name) for column in self._columns}:
            self._lines.append("# Each event carries its own, in cost_fn and cost_fp.")
            return
        self._lines.append("# The savings are only as true as these. Put in your own.")
        if amount is None:
            classes = Counter(self._labels)
            odds = classes[0] / classes[1] if classes[0] and classes[1] else 1
            self._set("false_negative", _round(odds), "guess: a miss, so that both classes weigh the same")
            self._set("false_positive", 1, "guess: a false alarm")
            return
        in_cents = bool({"cents", "cent", "minor", "pence"}.intersection(amount.name_parts))
        sizes = [abs(number) for number in amount.finite if number] or [1]
        typical = statistics.median(sizes) / (_CENTS_PER_UNIT if in_cents else 1)
        formula = _in_formula(amount) + (f" / {_CENTS_PER_UNIT}" if in_cents else "")
        self._set("false_negative", formula, f"guess: a miss loses the amount, typically {typical:,.2f}")
        alert_cost = _round(typical / _ALERTS_PER_AMOUNT)
        self._set("false_positive", alert_cost, "guess: looking into an alert costs a fifth of that")
        self._set("true_positive", alert_cost, "guess: the same when the alert is right")
        if currency := roles.guess_currency(self._columns):
            self.warnings.append(
                f"{_toml(currency.name)} holds several currencies; give their rates in [costs]"
            )
            rates = ", ".join(
                f"{_toml(code)} = 1" for code, _ in currency.counts.most_common(_MAX_CURRENCIES)
            )
            self._set("# false_negative", f"{formula} * rate[{_in_formula(currency)}]")
            self._lines.append(f"# tables.rate = {{ {rates} }}")

    def _labels_and_input(self, sample: FileSample) -> None:
        if self._blank_is_negative and not self._has_times:
            self.warnings.append(
                "only positives are marked, and without times a blank never comes to mean no; "
                "fill the blank labels with 0"
            )
        elif self._blank_is_negative:
            self._section("labels")
            self._set("silence", "negative", "guess: only positives are marked, so a blank means no")
            self._set("wait", "1d", "guess: how long a positive takes to be reported")
        if sample.decimal_warning:
            self.warnings.append(sample.decimal_warning)
            self._section("input")
            self._set("# decimal", ".", 'or ",": the file fits both')

    def _assign(self, key: str, column: ColumnProfile | None, why: str, otherwise: str) -> None:
        """Set `key` to the column and say `why`. Without a column, say what happens `otherwise`."""
        if column is not None:
            self._unassigned.remove(column)
            self._set(key, column.name, f"guess: {why}")
        elif any(canonical(other.name) == key for other in self._columns):
            # Left unset, the key would name that column, which does not fit the role.
            self._set(key, f"no {key}", f"guess: the column of that name will not do, so {otherwise}")
        else:
            self._set(f"# {key}", key, f"none found: {otherwise}")

    def _assign_all(self, key: str, columns: Sequence[ColumnProfile], why: str) -> None:
        if columns:
            self._unassigned = [column for column in self._unassigned if column not in columns]
            self._set(key, [column.name for column in columns], f"guess: {why}")

    def _section(self, name: str) -> None:
        self._lines += ["", f"[{name}]"]

    def _set(self, key: str, value: object, comment: str = "") -> None:
        line = f"{key} = {_toml(value)}"
        self._lines.append(f"{line:{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line)


def draft_config(path: Path) -> ConfigDraft:
    """Guess a config from the start of a file."""
    return ConfigDraft(read_sample(path))


def _is_cost(column: ColumnProfile) -> bool:
    return canonical(column.name) in DEFAULT_COST_FIELDS


def _in_formula(column: ColumnProfile) -> str:
    name = column.name.strip()
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def _round(number: float) -> float:
    """Round to one significant digit, since it is only a guess."""
    rounded = float(f"{number:.1g}")
    return int(rounded) if 1 <= rounded < _MAX_WHOLE_COST else rounded


def _toml(value: object) -> str:
    """A value as TOML. JSON will do, once the control characters that it allows are escaped too."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
