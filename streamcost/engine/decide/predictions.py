"""What a decision leaves behind: the prediction that goes out, and the row that waits for the label."""

import itertools
import math

import numpy as np

from streamcost.config import Config
from streamcost.config.conflicts import WITHOUT_RULES
from streamcost.config.digest import DIGITS, digest_of
from streamcost.config.names import canonical
from streamcost.config.settings import VOTERS
from streamcost.engine.decide.decision import DECIDERS, Decisions, alternatives
from streamcost.engine.labels.scored import OPTION, SCORED, Scored
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import OURS, Ledger
from streamcost.events.batch import NO_RULE, Batch, objects
from streamcost.events.costs import cost_matrices
from streamcost.events.features import Floats
from streamcost.events.records import Prediction
from streamcost.model.frozen import FrozenModel

_DECIDERS = objects(DECIDERS)


class Recorder:
    """Writes decisions down, as predictions and as rows for the ledger.

    Making one enters the config's names in the ledger, or raises a ConfigError if there is no room for them.
    After that it changes nothing.
    """

    def __init__(self, config: Config, ledger: Ledger, books: int) -> None:
        """`books` is LIVE or BACKTEST."""
        self._config, self._ledger, self._books = config, ledger, books
        self.digest, self._actions = digest_of(config), config.action_names
        self._blocks = np.array([False, *(handling.blocks for handling in config.handlings.values())])
        self._is_measurable = config.is_measurable
        self._action_numbers = ledger.actions.numbers(self._actions)
        # NO_RULE is -1, and so finds the last of these.
        self._rule_numbers = ledger.rules.numbers([*(rule.name for rule in config.rules), ""])
        self._rivals = [*config.baselines, WITHOUT_RULES] if config.rules else [*config.baselines]
        policies = [OURS, "blend", *(name for name in VOTERS if name in config.model.voters), *self._rivals]
        self._policy_bits = {name: 1 << int(*ledger.policies.numbers([name])) for name in policies}

    def predictions(self, events: Batch, decisions: Decisions, model: FrozenModel) -> list[Prediction]:
        """The predictions, still without reasons."""
        config, ready = self._config, ~np.isnan(decisions.probabilities)
        times = [None if time != time else time for time in events.times.tolist()]
        predictions = list(
            map(
                Prediction,
                events.ids.tolist(),
                decisions.flags.tolist(),
                _or_base_rate(decisions.probabilities, model).tolist(),
                np.where(ready, decisions.expected_savings, 0.0).tolist(),
                ready.tolist(),
                _DECIDERS[decisions.decided_by].tolist(),
                itertools.repeat(model.version),
                # Where only audited events get labels, one that is let through needs its label too.
                (decisions.audits | (decisions.let_through & bool(config.decision.audit_rate))).tolist(),
                itertools.repeat(config.name),
                itertools.repeat(()),
                objects(self._actions)[decisions.actions].tolist(),
                times,
                itertools.repeat(self.digest),
                decisions.asks.tolist(),
            )
        )
        for row in np.flatnonzero(decisions.rules != NO_RULE).tolist() if config.rules else ():
            predictions[row].rule = config.rules[decisions.rules[row]].name
        return with_copied_fields(predictions, events, config)

    def entries(self, events: Batch, decisions: Decisions, model: FrozenModel) -> Entries:
        """Make the rows that the ledger and the model will need once the labels come."""
        config, scored = self._config, new_rows(events, self._config, self.digest, model.version, self._books)
        scored["votes"], scored["surge"] = decisions.scores.votes, model.blend.surge
        scored["probability"], scored["saving"] = decisions.probabilities, decisions.expected_savings
        scored["audit"], scored["ask"], scored["decided_by"] = (
            decisions.audits,
            decisions.asks,
            decisions.decided_by,
        )
        scored["action"], scored["rule"] = (
            self._action_numbers[decisions.intended],
            self._rule_numbers[decisions.rules],
        )
        scored["threshold"], scored["blocked_elsewhere"] = decisions.threshold, events.blocked_elsewhere
        scored["gains"][:, 1] = decisions.scores.importances * (-1, 1)
        flagged = np.flatnonzero(decisions.flags)
        scored["gains"][flagged, 0] = decisions.gains[flagged, decisions.actions[flagged] - 1]
        if self._blocks.any():
            self._note_blocking(scored, decisions)

        others = alternatives(decisions.scores, decisions.gains, model)
        choices = [decisions.intended, *others.values(), *events.baselines.T]
        chosen = np.array([*choices, decisions.by_model] if config.rules else choices)
        names = (OURS, *others, *self._rivals)
        bits = np.array([self._policy_bits[name] for name in names], np.uint64)
        scored["policies"], scored["flags"] = bits.sum(), bits @ (chosen > 0) - decisions.let_through

        options = np.zeros((len(events), len(config.actions)), OPTION)
        scored["options"] = len(config.actions)
        for action, column in enumerate(options.T, 1):
            column["action"], column["policies"] = self._action_numbers[action], bits @ (chosen == action)
            column["if_negative"], column["if_positive"] = events.costs[:, action].T
        return Entries(scored, options, events.keys, np.zeros(len(events)))

    def as_decided(self, events: WaitingEvents, model: FrozenModel) -> list[Prediction]:
        """The predictions that waiting events were given, without their copied fields."""
        probabilities, ledger, predictions = (
            _or_base_rate(events.rows["probability"], model),
            self._ledger,
            [],
        )
        for key, row, probability, grounds in zip(
            events.keys, events.rows, probabilities, events.grounds(), strict=True
        ):
            action = ledger.actions.names[max(row["action"], 1) * bool(row["flags"] & 1)]
            predictions.append(
                prediction := prediction_of(key, row, action, float(probability), self._config)
            )
            prediction.reasons = grounds.reasons
            if row["rule"]:
                prediction.rule = ledger.rules.names[row["rule"]]
        return predictions

    def _note_blocking(self, scored: Scored, decisions: Decisions) -> None:
        would_block, rate = self._blocks[decisions.intended], decisions.let_through_rate
        scored["blocked"], scored["let_through"] = would_block & ~decisions.let_through, decisions.let_through
        scored["let_through_rate"] = rate
        # With the blocked events left out, the others would give a false picture too.
        scored["unmeasured"] = would_block & (rate == 0) if self._is_measurable else True
        # Only where silence is a label are blocked events booked at the same time as those let through.
        if self._config.labels.silence == "negative":
            scored["modelled"] = (rate > 0) & ~np.isnan(
                scored["probability"] + scored["cost_matrix"].sum(axis=(1, 2))
            )


def new_rows(events: Batch, config: Config, digest: str, version: int, books: int) -> Scored:
    """The rows of events that have just been scored, with all but their decisions."""
    scored = np.zeros(len(events), SCORED)
    scored["latest_record"], scored["offset"], scored["time"] = events.counts, events.offsets, events.times
    scored["cost_matrix"], scored["class_importances"] = cost_matrices(events.costs), events.importances
    scored["config"], scored["version"], scored["books"] = int(digest, 16), version, books
    scored["audit_rate"] = config.decision.audit_rate or 0.0
    return scored


def prediction_of(key: str, row: np.void, action: str, probability: float, config: Config) -> Prediction:
    """The prediction that a row records, without its grounds and its copied fields."""
    ready = not math.isnan(row["probability"])
    return Prediction(
        id=key,
        flag=bool(row["flags"] & 1),
        probability=probability,
        expected_saving=float(row["saving"]) if ready else 0.0,
        ready=ready,
        decided_by=DECIDERS[row["decided_by"]] if ready or row["rule"] else "not_ready",
        model_version=int(row["version"]),
        audit=bool(row["audit"] or (row["let_through"] and row["audit_rate"])),
        name=config.name,
        action=action,
        time=None if math.isnan(row["time"]) else float(row["time"]),
        config=f"{row['config']:0{DIGITS}x}",
        ask=bool(row["ask"]),
    )


def with_copied_fields(predictions: list[Prediction], events: Batch, config: Config) -> list[Prediction]:
    """The same predictions, which now have the fields of `output.copy`."""
    if copied := {name: canonical(name) for name in config.output.copy}:
        for row, prediction in enumerate(predictions):
            prediction.fields = {name: events.field(row, field) for name, field in copied.items()}
    return predictions


def _or_base_rate(probabilities: Floats, model: FrozenModel) -> Floats:
    return np.where(np.isnan(probabilities), model.balance.base_rate, probabilities)
