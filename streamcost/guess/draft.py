"""Writes the config that `init` prints, with a comment on each guess."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from streamcost.config.conflicts import RESERVED_POLICIES
from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.events.values import ANY_OTHER
from streamcost.guess import roles
from streamcost.guess.amounts import AmountGuess, guess_amount, is_named_like_an_amount, unreadable_amount
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.costs import CostsGuess, has_own_costs
from streamcost.guess.envelope import holds_base64
from streamcost.guess.event_section import EventSection
from streamcost.guess.history import HistoryGuess
from streamcost.guess.label import LabelGuess, comes_with_the_outcome
from streamcost.guess.outcomes import OutcomeFields
from streamcost.guess.personal import is_personal
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.question_sections import assign_label, question_sections
from streamcost.guess.sample import FileSample, read_sample
from streamcost.guess.sections import input_section, labels_section
from streamcost.guess.source_sections import SourceSections
from streamcost.guess.times import guess_dates
from streamcost.guess.toml_text import TomlSection, in_formula, listed, toml
from streamcost.guess.trial import DraftTrial
from streamcost.masking.text import masked
from streamcost.replay.label_order import LabelOrder

# The labels of the sampled events may stand anywhere in their file, whose rows are short.
_MAX_LABEL_RECORDS = 300_000


class ConfigDraft:
    """A guessed config as TOML `text`, and `warnings` for the user."""

    def __init__(self, sample: FileSample, label_files: Sequence[FileSample] = ()) -> None:
        found = self._found = SampleAnalysis(sample, label_files)
        self.warnings = [note for file in (sample, *label_files) for note in file.notes] + found.warnings
        self._labels, self._sources = found.labels(), SourceSections(found)
        self._event, self._fields = EventSection(found), TomlSection("[fields]")

        for name, formula in found.decimals.items():
            self._fields.set(toml(name), formula, "from base64, with the scale that the records give")
        self._id_and_time()
        self._label()
        baselines = self._blocked()
        outcomes = OutcomeFields(found, self._event, self.warnings)
        amount = None if found.question else guess_amount(self._event.unassigned, found.id)
        useless = [] if found.question else self._unreadable_amounts(amount)
        costs = CostsGuess(found.columns, amount, self._labels, self.warnings)
        if amount and costs.amount_field and costs.conversion:
            self._fields.set(costs.amount_field, costs.conversion, "guess: the amount in one currency")
        outcomes.assign()
        is_amount_early = (
            amount is not None and amount.column in self._event.unassigned and not amount.is_aside
        )
        history = self._features(amount, useless)
        self._private([column for file in (sample, *label_files) for column in file.columns])
        sections = [
            input_section([sample, *label_files], found.clock, self.warnings),
            self._fields,
            self._event,
            history.section(costs.amount_field if is_amount_early else None),
            *(question_sections(found.question, self.warnings) if found.question else [costs.section]),
            baselines,
            labels_section(found, self.warnings),
            *self._sources.sections,
        ]
        title = f"# Guessed from the first {sample.size:,} records. Check each line marked as a guess.\n"
        self.text = masked(title + "".join(section.text for section in sections))
        trial = DraftTrial(sample, label_files, found, amount.column if amount else None)
        self.warnings += trial.warnings(self.text)
        self.warnings = list(map(masked, self.warnings))

    def _id_and_time(self) -> None:
        found, clock = self._found, self._found.clock
        if found.mixed:
            self._event.set(
                "where", found.mixed.event_condition, "guess: the other records are no new events"
            )
        orders, why = found.orders, "it never repeats"
        if orders and orders.condition:
            self._event.set("where", orders.condition, "guess: the other records are further line items")
        elif orders:
            why = "an order's further line items repeat it, and count once"
        self._event.assign("id", found.id, why, "events are numbered by position")
        self._event.assign(
            "time", found.time, "when the event happened", "the file's order is taken as it is"
        )
        if found.time and (rivals := roles.rival_times(found.time, self._event.unassigned)):
            self.warnings.append(
                f"{toml(found.time.name)} was taken for the time; check event.time. "
                f"Other candidates: {listed(rivals)}"
            )
        if clock.time_format:
            self._event.set("time_format", clock.time_format, "guess: the only reading that fits")
        elif clock.doubt:
            self.warnings.append(f"in the sample, {clock.doubt}")
            self._event.set("# time_format", "%d/%m/%Y", 'or "%m/%d/%Y": the sample fits both')

    def _label(self) -> None:
        found, label = self._found, self._found.label
        if found.question:
            assign_label(found.question, self._event, self.warnings, is_apart=bool(found.late))
        elif label is None and found.late:
            self._event.assign("label", None, "", "the labels come from labels.sources")
            if self._sources.positive:
                self._event.set("positive", self._sources.positive, "guess: what should be flagged")
            if self._sources.negative:
                self._event.set("negative", self._sources.negative)
        elif label is None:
            self._event.assign("label", None, "", "set this to the column that holds the outcome")
            about = list(filter(comes_with_the_outcome, self._event.unassigned))
            self.warnings.append(
                "no column looks like a label; nothing is learned until event.label is set"
                + (f". One may be made in [fields] from {listed(about)}" if about else "")
            )
        else:
            classes = Counter(self._labels)
            known = classes[0] + classes[1]
            self._event.assign("label", label.column, f"{classes[1]:,} of {known:,} are to be flagged", "")
            self._classes(label)
            if found.label_time and not found.label_time.joined_from:
                self._event.assign("label_time", found.label_time, "a replay gets each label only then", "")
            self._tell_doubts(label)

    def _blocked(self) -> TomlSection:
        """Set event.blocked if somebody else stops events, and give [baselines] for judging them."""
        baselines, blocked = TomlSection("[baselines]"), self._found.blocked
        if blocked is None:
            return baselines
        self._event.set("blocked", blocked.condition, "guess: somebody else stopped these")
        name = "_".join(blocked.column.name_parts)
        name = name if name.isascii() and name and name not in RESERVED_POLICIES else "others"
        baselines.set(name, blocked.condition, "guess: their decisions, costed beside ours")
        self.warnings.append(
            f"somebody else seems to stop the events where {blocked.condition}: of {blocked.events:,}, "
            f"{blocked.reports or 'none'} drew a report; {'; '.join(blocked.evidence)}. Their silence is not "
            "taken for a 0; check event.blocked"
            + (f". Other candidates: {'; '.join(blocked.rivals)}" if blocked.rivals else "")
        )
        return baselines

    def _classes(self, label: LabelGuess) -> None:
        if label.positive:
            self._event.set("positive", label.positive, "guess: what should be flagged")
        if len(label.negative) > 1 or (label.negative and label.marks_only_cases):
            self._event.set("negative", ANY_OTHER, "any other value")
        elif label.negative:
            self._event.set("negative", label.negative)
        if label.unlabelled:
            self._event.set("unlabelled", label.unlabelled, "guess: not known, so scored but not learned")

    def _tell_doubts(self, label: LabelGuess) -> None:
        name = toml(label.column.name)
        others = f". Other candidates: {listed(label.rivals)}" if label.rivals else ""
        if not label.is_well_named:
            self.warnings.append(
                f"no column is named like a label; {name} is only a guess, so check event.label{others}"
            )
        elif others:
            self.warnings.append(f"{name} was taken for the label; check event.label{others}")
        if label.is_by_rarity:
            self.warnings.append(
                f"in {name}, {toml(label.positive[0])} was taken as the one to flag, since it is the rarest; "
                f"check event.positive. Other candidates: {toml(label.negative)}"
                + (". Name any that means not known in event.unlabelled" if len(label.negative) > 1 else "")
            )
        known = np.array([value for value in self._labels if value is not None], np.int32)
        order = LabelOrder()
        order.add(known)
        if order.is_sorted or len(np.unique(known)) == 1:
            self.warnings.append(
                f"{name} hardly changes in the sample; if the file is sorted by it, sort it by time instead"
            )

    def _unreadable_amounts(self, amount: AmountGuess | None) -> list[ColumnProfile]:
        """Find, and warn of, a column that is named like the amount but does not hold numbers."""
        column = unreadable_amount(self._event.unassigned, amount)
        if column is None or has_own_costs(self._found.columns):
            return []
        if holds_base64(column):
            self._fields.set(
                "# decoded_amount", f"decimal({in_formula(column.name)}, 2)", "if it has 2 places"
            )
            problem = "is a decimal in base64 whose scale is not in the file; state that in [fields]"
        else:
            problem = "is named like an amount, but does not hold numbers; make one in [fields]"
        self.warnings.append(f"{toml(column.name)} {problem}, and use it in costs.false_negative")
        self._event.take([column])
        return [column]

    def _features(self, amount: AmountGuess | None, unreadable: list[ColumnProfile]) -> HistoryGuess:
        found = self._found
        dates = guess_dates(self._event.unassigned, found.time, found.clock)
        self._event.take(dates)
        self._event.take([c for c in self._event.unassigned if canonical(c.name) in DEFAULT_COST_FIELDS])
        self._event.take([amount.column] if amount else [])
        history = HistoryGuess(self._event.unassigned, self._labels)
        texts = [column for column in self._event.unassigned if column.is_text and column not in history.keys]
        self._event.assign_all("text", texts, "read as words")
        self._event.assign_all("dates", dates, "each counts as its age at the event")
        useless = [*unreadable, *filter(roles.never_recurs, self._event.unassigned)]
        self._event.take(useless)
        if ignored := [*found.envelope.wrapping, *(column.name for column in useless)]:
            why = "the envelope, and what cannot be learned from" if found.envelope.wrapping else ""
            self._event.set("ignore", ignored, f"guess: {why or 'later dates, or different in every row'}")
        codes = [
            column
            for column in self._event.unassigned
            if (column in history.entities and column.is_numeric)
            or (roles.is_category(column) and not is_named_like_an_amount(column))
        ]
        self._event.assign_all("categories", codes, "numbers that are names")
        return history

    def _private(self, columns: Sequence[ColumnProfile]) -> None:
        if names := list(dict.fromkeys(column.name for column in columns if is_personal(column))):
            self._event.set("private", names, "guess: personal data, to be left out of reasons and reports")


def draft_config(path: Path, label_paths: Sequence[Path] = ()) -> ConfigDraft:
    """Guess a config from the start of a file of events, and from any files of their labels."""
    return ConfigDraft(read_sample(path), [read_sample(labels, _MAX_LABEL_RECORDS) for labels in label_paths])
