"""Evaluates the config's rules and baselines on each record."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.config.expression import Expression
from streamcost.config.syntax import Probability, Query
from streamcost.events.batch import BASELINE_ABSENT, BASELINE_UNREADABLE, NO_RULE, Batch
from streamcost.events.blocks import Block
from streamcost.events.evaluate import Evaluator
from streamcost.events.features import Floats, Indices, Mask
from streamcost.events.layout import ABSENT
from streamcost.events.operands import Rows
from streamcost.events.values import LabelWords


class Conditions:
    """Finds each record's first matching rule, and the action of each baseline.

    It leaves those that read the history or the model to `EngineConditions`.
    """

    def __init__(self, config: Config, words: LabelWords) -> None:
        self._config, self._words, self._evaluator = config, words, Evaluator(config)
        self._yes = len(config.action_names) - 1
        """The action that a baseline's yes stands for, which is the last."""
        self._numbers = {name.casefold(): n for n, name in enumerate(config.action_names) if config.actions}

    def first_rules(self, blocks: Sequence[Block]) -> Indices:
        """For each record, block after block: the index of the first rule that matches, or NO_RULE."""
        rows = Rows.of_blocks(blocks)
        first = np.full(rows.size, NO_RULE)
        for index, rule in enumerate(self._config.rules):
            if not rule.when.needs_engine:
                first[(first == NO_RULE) & self._evaluator.holds(rule.when, rows)] = index
        return first

    def holds(self, condition: Expression, blocks: Sequence[Block]) -> Mask:
        return self._evaluator.holds(condition, Rows.of_blocks(blocks))

    def baselines(self, blocks: Sequence[Block]) -> NDArray[np.int8]:
        """Each baseline's action for each record, as in `Batch.baselines`."""
        codes = np.empty((sum(len(block.rows) for block in blocks), len(self._config.baselines)), np.int8)
        start = 0
        for block in blocks:
            end = start + len(block.rows)
            for index, baseline in enumerate(self._config.baselines.values()):
                if (place := block.layout.baselines[index]) != ABSENT:
                    codes[start:end, index] = list(map(self._action, block.values(place)))
                elif baseline.expression and baseline.expression.needs_engine:
                    codes[start:end, index] = 0
                elif baseline.expression:
                    holds = self._evaluator.holds(baseline.expression, Rows.of_blocks([block]))
                    codes[start:end, index] = holds * self._yes
                else:
                    codes[start:end, index] = BASELINE_ABSENT
            start = end
        return codes

    def _action(self, value: object) -> int:
        if isinstance(value, str) and (number := self._numbers.get(value.strip().casefold())) is not None:
            return number
        try:
            return self._yes if self._words.read(value) else 0
        except ValueError:
            return BASELINE_UNREADABLE


class EngineConditions:
    """Evaluates the rules and baselines that read the history or the model, once an event is scored."""

    def __init__(self, config: Config) -> None:
        self._evaluator, self._queries = Evaluator(config), config.queries()
        self._yes = len(config.action_names) - 1
        self._rules = {n: rule.when for n, rule in enumerate(config.rules) if rule.when.needs_engine}
        conditions = enumerate(baseline.expression for baseline in config.baselines.values())
        self._baselines = {
            n: condition for n, condition in conditions if condition and condition.needs_engine
        }

    def __bool__(self) -> bool:
        return bool(self._rules or self._baselines)

    def applied_to(self, events: Batch, probabilities: Floats) -> Batch:
        """The events with their first matching rule, and with the action of every baseline."""
        # The history is not asked about the events of a rebuild, since it has seen what followed them.
        answers: dict[Query | Probability, Floats] = dict.fromkeys(
            self._queries, np.full(len(events), np.nan)
        )
        answers |= dict(zip(self._queries, events.answers.T, strict=False)) | {Probability(): probabilities}
        rows = Rows.picked(events.blocks.tolist(), events.block_rows)._replace(answers=answers)
        first, baselines = events.rules.copy(), events.baselines.copy()
        for index, condition in self._rules.items():
            first[((first == NO_RULE) | (first > index)) & self._evaluator.holds(condition, rows)] = index
        for index, condition in self._baselines.items():
            baselines[:, index] = self._evaluator.holds(condition, rows) * self._yes
        return events.with_columns(rules=first, baselines=baselines)
