"""Writes each [[labels.sources]], and gathers the words of their labels for [event]."""

from streamcost.config.names import canonical
from streamcost.events.values import read_number
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.classes import yes_or_no
from streamcost.guess.label import LabelGuess
from streamcost.guess.reports import LabelSourceGuess
from streamcost.guess.sections import time_setting
from streamcost.guess.sources import LateLabels
from streamcost.guess.toml_text import TomlSection, can_be_in_formula, is_filled, one_of


class SourceSections:
    """The `sections` of all sources, and the `positive` and `negative` words that they need in [event].

    Those words serve every source. One whose words clash with another's gets an entry for each class instead.
    """

    def __init__(self, found: SampleAnalysis) -> None:
        self._found = found
        self._words: dict[str, int] = {}
        self.sections: list[TomlSection] = []
        for late in found.late:
            self._add(late)
        self.positive, self.negative = (
            [word for word, label in self._words.items() if label == wanted] for wanted in (1, 0)
        )

    def _add(self, late: LateLabels) -> None:
        source, label = late.source, late.source.label
        if question := self._found.question:
            section = self._section(late, None)
            if question.label:
                section.set("label", question.label.name, "guess: what it says")
        elif not (source.tells_both and label):
            self._section(late, source.where).set("value", 1, "each of them is a positive")
        elif self._takes_words(source, label):
            self._section(late, source.where).set("label", label.column.name, "guess: what it says")
        else:
            for value, words in ((1, label.positive), (0, label.negative)):
                where = " and ".join(filter(None, [source.where, one_of(label.column.name, words)]))
                self._section(late, where).set("value", value, "guess: what each of them says")

    def _takes_words(self, source: LabelSourceGuess, label: LabelGuess) -> bool:
        """Add the source's words to those of [event], unless its label cannot be read by them."""
        own = dict.fromkeys(label.positive, 1) | dict.fromkeys(label.negative, 0)
        new = {word: value for word, value in own.items() if yes_or_no(word) != value}
        taken = {word.casefold(): value for word, value in self._words.items()}
        # A number or a yes in event.positive changes what it means in every source.
        recodes = any(read_number(word) is not None or yes_or_no(word) is not None for word in new)
        clashes = any(taken.get(word.casefold(), value) != value for word, value in new.items())
        if own and not self._is_among_events(source):
            # With a `where`, a source's label is a label in the events too, and no rule may use it.
            hides_a_field = source.where and self._is_in_events(label.column.name)
            if (
                clashes
                or hides_a_field
                or (new and self._found.label)
                or (recodes and len(self._found.late) > 1)
            ):
                return False
        self._words |= {word: value for word, value in new.items() if word.casefold() not in taken}
        return True

    def _section(self, late: LateLabels, where: str | None) -> TomlSection:
        section, source = TomlSection("[[labels.sources]]"), late.source
        self.sections.append(section)
        is_among_events = self._is_among_events(source)
        section.set(
            "topic",
            source.rows.topic,
            "the events' own topic" if is_among_events else "in a replay, the file's name",
        )
        section.set("kind", source.kind, f"guess: {source.why}")
        if where:
            section.set("where", where, "guess: the records that are labels")
        elif mark := self._mark_of(late):
            section.set("where", mark, "tells its records apart, if they come among the events")
        if source.key:
            positives = source.positive_rows()
            matches = sum(row in late.event_rows for row in positives)
            rows = "labels" if self._found.question else "positives"
            section.set(
                "id",
                source.key.name,
                f"guess: {matches:,} of {len(positives):,} {rows} name a sampled event",
            )
        else:
            section.set("# id", "id", "none found: set this to the field that names the event")
        if late.time:
            section.set("time", time_setting(late.time), "guess: when the label came")
        return section

    def _mark_of(self, late: LateLabels) -> str | None:
        """A condition that all records of this source meet, and no others; None if no field is its own."""
        source = late.source
        if source.tells_both and source.label and self._is_in_events(source.label.column.name):
            return None
        others = [self._found.events, *(other.source.rows for other in self._found.late if other is not late)]
        taken = {canonical(column.name) for file in others for column in file.columns}
        own = (c for c in source.rows.columns if c.filled_share == 1 and canonical(c.name) not in taken)
        return next((is_filled(column) for column in own if can_be_in_formula(column.name)), None)

    def _is_among_events(self, source: LabelSourceGuess) -> bool:
        return self._found.mixed is not None and source.rows is self._found.mixed.later

    def _is_in_events(self, name: str) -> bool:
        return any(canonical(column.name) == canonical(name) for column in self._found.events.columns)
