"""Applies `where`: splits a block into the labels of each source, the events, and the records to skip."""

from collections.abc import Collection, Iterator

import numpy as np

from streamcost.config import Config
from streamcost.config.expression import Expression
from streamcost.config.settings import LabelSource
from streamcost.events.blocks import Block
from streamcost.events.evaluate import Evaluator
from streamcost.events.features import Mask
from streamcost.events.layout import Layout, Layouts
from streamcost.events.operands import Rows
from streamcost.events.scalars import spelled_out
from streamcost.events.values import LabelWords

_Choice = tuple[Expression | None, LabelSource | None]
"""A condition, and the source of the records that meet it; None for events."""


class Selection:
    """Sorts records into events, labels and skipped ones by the config's `where` conditions.

    A label that only says "not known", in a word of event.unlabelled, is skipped too.
    """

    def __init__(
        self, config: Config, layouts: Layouts, words: LabelWords, read_apart: Collection[str]
    ) -> None:
        self._words = words if config.event.unlabelled else None
        self._layouts, self._evaluator = layouts, Evaluator(config)
        self._where, self._sources = config.event.where, config.labels.sources
        self._among_events = [s for s in config.sources_among_events if s.topic not in read_apart]

    def __bool__(self) -> bool:
        return bool(self._where or self._words) or any(source.where for source in self._sources)

    def split(self, block: Block) -> Iterator[Block]:
        """Split a block. Each record goes to the first choice whose condition it meets."""
        layout = block.layout
        if not layout.is_readable:
            yield block
            return
        rows, left = Rows.of_blocks([block]), np.ones(len(block.rows), bool)
        for condition, source in self._choices(layout):
            chosen = left & self._evaluator.holds(condition, rows) if condition else left
            if np.count_nonzero(chosen):
                yield from self._without_unlabelled(
                    block.part(chosen, self._layouts.of(layout.names, source, layout.added))
                )
                left = left & ~chosen
        if np.count_nonzero(left):
            yield block.part(left, self._layouts.skipped(layout.names, layout.source))

    def _without_unlabelled(self, block: Block) -> Iterator[Block]:
        """Split a block of labels into those that say something, and skipped ones. Events stay whole."""
        layout, source = block.layout, block.layout.source
        if not self._words or layout.has_features or (source and source.value is not None):
            yield block
            return
        unknown = self._are_unknown(block, self._words)
        if not unknown.all():
            yield block.part(~unknown, layout)
        if unknown.any():
            yield block.part(unknown, self._layouts.skipped(layout.names, source))

    def _are_unknown(self, block: Block, words: LabelWords) -> Mask:
        """True where a record says "not known", and none of its other fields of labels says more."""
        columns = [block.values(place) for place in (block.layout.label, *block.layout.tag_labels)]
        is_unknown = np.array([list(map(words.is_unlabelled, column)) for column in columns], bool)
        is_blank = np.array([[not spelled_out(value) for value in column] for column in columns], bool)
        return np.asarray(is_unknown.any(axis=0) & (is_unknown | is_blank).all(axis=0))

    def _choices(self, layout: Layout) -> list[_Choice]:
        if layout.source:
            of_topic = [source for source in self._sources if source.topic == layout.source.topic]
            return [(source.where, source) for source in of_topic or [layout.source]]
        choices: list[_Choice] = [(source.where, source) for source in self._among_events]
        return [*choices, (None if self._is_bare_label(layout) else self._where, None)]

    def _is_bare_label(self, layout: Layout) -> bool:
        """Whether records are like {"id": 7, "label": 1}, of which event.where says nothing."""
        is_tested = self._where and any(name in layout.places for name in self._where.fields)
        return layout.has_label and not layout.has_features and not is_tested
