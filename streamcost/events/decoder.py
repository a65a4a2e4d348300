"""The decoder: turns records into a batch, in which each is an event, a label, a dead letter or skipped."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.names import suggestion
from streamcost.events.batch import EMPTY, NO_LABEL, NO_RULE, TAKEN_BACK, Batch, objects
from streamcost.events.blocks import Block, BlockParser, joined_values
from streamcost.events.conditions import Conditions
from streamcost.events.cost_currencies import foreign_amounts
from streamcost.events.costs import CostRules, TagCosts, cost_matrices
from streamcost.events.dead_letters import LetterWriter
from streamcost.events.entities import history_values, key_hashes
from streamcost.events.extract import extract
from streamcost.events.failures import blame, general_fault, is_environmental
from streamcost.events.features import Features, Indices
from streamcost.events.labels import label_reader, yes_or_no_of
from streamcost.events.layout import ABSENT, Layout, Layouts
from streamcost.events.made_fields import MadeFields
from streamcost.events.operands import Rows
from streamcost.events.parse import BadRecord, Faults
from streamcost.events.personal import without_security_codes
from streamcost.events.records import ASKED, DeadLetter, Record, Unreadable
from streamcost.events.scalars import are_spelled_out, spelled_id
from streamcost.events.selection import Selection
from streamcost.events.table import TableRecords
from streamcost.events.times import time_reader
from streamcost.events.traits import NO_TRAITS, ColumnTraits, with_categories
from streamcost.events.values import LabelWords

_LONGEST_ID = 1_024
"""The most characters in an id, since every waiting event stores its own."""


class Decoder:
    """Decodes records into a batch, a column at a time.

    Rows are grouped by block, and put back into record order at the end.
    """

    def __init__(
        self, config: Config, read_apart: Collection[str] = (), traits: ColumnTraits = NO_TRAITS
    ) -> None:
        """`read_apart` are topics of labels.sources for which a replay has files of their own."""
        config, self._currencies = with_categories(config, traits.categories), dict(traits.currencies)
        self._config, self._letter = config, LetterWriter(config).write
        self._costs, self._tag_costs = CostRules(config), TagCosts(config)
        layouts, event = Layouts(config), config.event
        self._parser, self._made_fields = BlockParser(config, layouts), MadeFields(config, layouts)
        self._read_time = time_reader(config)
        self._labels, self._conditions = label_reader(config), Conditions(config, yes_or_no_of(config))
        words = LabelWords(event.positive, event.negative, event.unlabelled)
        self._selection = Selection(config, layouts, words, read_apart)
        self._good: Sequence[Record] = ()
        """The latest record that was decoded without an exception."""

    def decode(self, records: Sequence[Record]) -> Batch:
        """Decode a row for each record. One that makes the decoder raise is bisected out, and rejected."""
        if not len(records):
            return EMPTY
        try:
            batch = self._decode(records)
        except Exception as error:
            if is_environmental(error):
                raise
            if len(records) == 1:
                control = partial(self._decode, self._good) if self._good else None
                return self.rejected(records[0], blame(records[0].position, error, control))
        else:
            self._good = records[-1:]
            return batch
        half = len(records) // 2
        return Batch.concatenate([self.decode(records[:half]), self.decode(records[half:])])

    def rejected(self, record: Record, fault: BadRecord) -> Batch:
        """A batch of one row: the record's dead letter."""
        unreadable = Unreadable(fault.reason, str(fault), "")
        blank = Record(record.source, record.offset, unreadable, record.timestamp, in_kafka=record.in_kafka)
        try:
            row = self._decode([blank])
        except Exception as error:
            raise general_fault(f"{record.position} failed even without its content", error) from error
        with suppress(Exception):  # What broke the decoder may break the quoting too. The letter must go out.
            row.faults[0] = self._letter(fault, record)
        return row

    def _decode(self, records: Sequence[Record]) -> Batch:
        blocks, unparsed = self._parser.parse(records)
        blocks = list(map(without_security_codes, blocks))
        if self._made_fields:
            blocks = list(map(self._made_fields.added_to, blocks))
        if self._selection:
            blocks = list(chain.from_iterable(map(self._selection.split, blocks)))
        blocks.sort(key=lambda block: not block.layout.has_features)  # So that events are the first rows.
        is_whole = len(blocks) == 1
        order = np.arange(len(records)) if is_whole else np.concatenate([block.rows for block in blocks])
        rows_by_record = np.argsort(order)
        faults = {int(rows_by_record[record]): fault for record, fault in unparsed.items()}

        batch = self._with_origins(records, blocks, order)
        batch = self._with_ids(batch, blocks, faults)
        batch = self._with_labels_and_times(batch, blocks, faults)
        self._check_kinds(batch, blocks, faults)
        foreign = foreign_amounts(Rows.of_blocks(blocks), self._currencies) if self._currencies else {}
        for row, fault in foreign.items():  # An event's is left to its costs, which a rule can do without.
            if batch.labels[row] != NO_LABEL and not batch.blocks[row].layout.has_features:
                faults.setdefault(row, fault)
        for row in faults:  # Whatever else could be read of them, these are no labels.
            batch.labels[row] = NO_LABEL
        batch = self._with_costs(self._with_conditions(batch, blocks), blocks, faults, foreign)
        batch = batch.with_features(self._features(blocks, batch))
        if (history := self._config.history).keys or history.values or history.places:
            values = history_values(blocks, history, self._config.input.decimal)
            batch = batch.with_columns(key_hashes=key_hashes(blocks, history), history_values=values)
        if faults:
            letters = {row: self._letter(fault, records[int(order[row])]) for row, fault in faults.items()}
            batch = batch.with_columns(faults=objects(map(letters.get, range(len(batch)))))
        return batch if is_whole else batch.take(rows_by_record)

    def _with_conditions(self, batch: Batch, blocks: list[Block]) -> Batch:
        config, conditions = self._config, self._conditions
        return batch.with_columns(
            rules=conditions.first_rules(blocks) if config.rules else batch.rules,
            baselines=conditions.baselines(blocks) if config.baselines else batch.baselines,
            blocked_elsewhere=conditions.holds(config.event.blocked, blocks)
            if config.event.blocked
            else batch.blocked_elsewhere,
        )

    def _features(self, blocks: list[Block], batch: Batch) -> Features:
        return extract(blocks, batch.own_times, self._read_time, self._config.input.decimal)

    def decode_request(self, records: Sequence[Record]) -> Batch:
        """Decode records that each need an answer. One that a stream would skip gets a dead letter."""
        batch = self.decode(records)
        for row in batch.skipped.nonzero()[0].tolist():
            key = "labels.sources.where" if batch.blocks[row].layout.source else "event.where"
            detail = f"the record does not meet {key}"
            if self._config.event.unlabelled:
                detail += ", or is a label in event.unlabelled"
            letter: DeadLetter = self._letter(BadRecord("empty", detail), records[row])
            batch.faults[row] = msgspec.structs.replace(letter, reason="skipped")
        return batch

    def decode_events(self, records: Sequence[Record]) -> Batch:
        """Decode records that must be events, with or without a label. Any other gets a dead letter."""
        batch = self.decode_request(records)
        for row in (~batch.scorable).nonzero()[0].tolist():
            fault = BadRecord("no_features", "this is a label; only an event can be scored")
            batch.faults[row] = batch.faults[row] or self._letter(fault, records[row])
        return batch

    def _with_origins(self, records: Sequence[Record], blocks: list[Block], order: Indices) -> Batch:
        sizes, count = [len(block.rows) for block in blocks], len(records)
        name_of = self._config.labels.name_of
        batch = Batch.blank(count, self._config).with_columns(
            blocks=objects(blocks).repeat(sizes),
            label_sources=objects(b.layout.source and name_of(b.layout.source) for b in blocks).repeat(sizes),
            block_rows=np.concatenate(list(map(np.arange, sizes))),
        )
        if isinstance(records, TableRecords):
            offsets = records.first_offset + order
            return batch.with_columns(sources=objects(repeat(records.source, count)), offsets=offsets)
        ordered = records if len(blocks) == 1 else [records[row] for row in order.tolist()]
        if self._config.output.headers or self._config.http.ingest:
            headers = [record.headers for record in ordered]
            batch = batch.with_columns(
                headers=objects(headers), asked=np.array([ASKED in (h or ()) for h in headers])
            )
        return batch.with_columns(
            sources=objects([record.source for record in ordered], count),
            offsets=np.fromiter([record.offset for record in ordered], np.int64, count),
            timestamps=np.fromiter(
                [math.nan if r.timestamp is None else r.timestamp for r in ordered], float, count
            ),
            in_kafka=np.fromiter([record.in_kafka for record in ordered], bool, count),
        )

    def _with_ids(self, batch: Batch, blocks: list[Block], faults: Faults) -> Batch:
        ids = joined_values(blocks, attrgetter("id"))
        keys = objects(_keys(ids, faults))
        has_id = keys.astype(bool)
        for row in (~has_id).nonzero()[0].tolist():
            if batch.in_kafka[row]:
                ids[row] = keys[row] = batch.position(row)
            else:  # A file is one sequence, so there an offset is enough.
                ids[row] = int(batch.offsets[row])
        return batch.with_columns(ids=objects(ids), has_id=has_id, keys=keys)

    def _with_labels_and_times(self, batch: Batch, blocks: list[Block], faults: Faults) -> Batch:
        unreadable_labels: dict[int, ValueError] = {}
        unreadable_times: dict[int, ValueError] = {}
        written_labels = list(chain.from_iterable(map(self._labels.written_in, blocks)))
        labels = _read_each(written_labels, self._labels.read, unreadable_labels)
        written_times = joined_values(blocks, attrgetter("time"))
        times = self._times(written_times, unreadable_times)
        if self._config.input.time_unit:  # That is not the unit of Kafka's timestamps.
            for row in (row for row, block in enumerate(batch.blocks) if block.layout.has_kafka_time):
                times[row], _ = written_times[row], unreadable_times.pop(row, None)
        for row, error in unreadable_labels.items():
            layout = batch.blocks[row].layout
            name = "labels.sources.value" if layout.label == ABSENT else layout.names[layout.label]
            detail = str(error) if self._config.tags else f"{name!r}: {error}"  # A tag names its own field.
            faults.setdefault(row, BadRecord("bad_label", detail))
        for row, error in unreadable_times.items():
            layout = batch.blocks[row].layout
            faults.setdefault(row, BadRecord("bad_time", f"{layout.names[layout.time]!r}: {error}"))
        values, details = zip(*[label or (NO_LABEL, "") for label in labels], strict=True)
        codes = np.array(values, np.int32)
        if any(takes_back := [block.layout.takes_back for block in blocks]):
            codes[np.repeat(takes_back, [len(block.rows) for block in blocks])] = TAKEN_BACK
        return batch.with_columns(
            labels=codes, label_details=objects(details), own_times=np.array(times, float)
        )

    def _times(self, written: list[Any], unreadable: dict[int, ValueError]) -> list[Any]:
        """Read the times. Counts of seconds stand for themselves, if the least and the greatest do."""
        if set(map(type, written)) <= {int, float} and all(time == time for time in written):
            ends = [min(written), max(written)]
            if not self._config.event.time_format and _read_each(ends, self._read_time, {}) == ends:
                return written
        return _read_each(written, self._read_time, unreadable)

    def _check_kinds(self, batch: Batch, blocks: list[Block], faults: Faults) -> None:
        """Add a fault for each record with neither features nor a label, and each label without an id."""
        start = 0
        for block in blocks:
            layout, end = block.layout, start + len(block.rows)
            if not layout.is_skipped and (layout.label_part or not layout.has_features):
                unlabelled = batch.labels[start:end] == NO_LABEL
                unusable = unlabelled if layout.has_features else unlabelled | ~batch.has_id[start:end]
                for row in np.flatnonzero(unusable).tolist():
                    if start + row not in faults:
                        faults[start + row] = self._why_unusable(layout, labelled=not unlabelled[row])
            start = end

    def _why_unusable(self, layout: Layout, *, labelled: bool) -> BadRecord:
        event, source = self._config.event, layout.source
        if labelled and source is None and event.features:
            return BadRecord("no_features", _lacks(event.features[0], layout))
        if labelled:
            wanted = (source and source.id) or event.id
            return BadRecord("bad_id", f"a label needs its event's id: {_lacks(wanted, layout)}")
        if layout.label_part:
            detail = f"the label is an object; name a field in it, such as {layout.label_part!r}"
            return BadRecord("bad_label", detail)
        if source:
            return BadRecord("bad_label", f"a label is needed: {_lacks(source.label or event.label, layout)}")
        hint = f": {_lacks(event.features[0], layout)}" if event.features else ""
        return BadRecord("no_features", f"the record has neither features nor a label{hint}")

    def _with_costs(self, batch: Batch, blocks: list[Block], faults: Faults, foreign: Faults) -> Batch:
        """Add the costs. A record that fails here is no event, but can still label a waiting one."""
        of_events = [block for block in blocks if block.layout.has_features]
        if self._config.tags:
            tag_costs, cost_faults = self._tag_costs.at_scoring(of_events)
            batch.tag_costs[: len(tag_costs)], early_costs = tag_costs, tag_costs.mean(axis=1)
        else:
            early_costs, cost_faults = self._costs.at_scoring(of_events)
        cost_faults |= {row: fault for row, fault in foreign.items() if row < len(early_costs)}
        # A rule needs no costs. A blocked card must be declined, whatever currency it pays in.
        costs, (scorable, uncosted) = batch.costs.copy(), np.zeros((2, len(batch)), bool)
        costs[: len(early_costs)], scorable[: len(early_costs)] = early_costs, True
        for row in [row for row in cost_faults if batch.rules[row] != NO_RULE]:
            costs[row], uncosted[row], _ = 0.0, True, cost_faults.pop(row)
        faults |= cost_faults | self._overlong_texts(of_events) | faults
        for row in faults:
            scorable[row] = False
        batch = batch.with_columns(
            costs=costs, labelled_costs=cost_matrices(costs), uncosted=uncosted, scorable=scorable
        )
        return self._with_outcomes(batch, blocks, faults) if self._costs.need_outcome else batch

    def _with_outcomes(self, batch: Batch, blocks: list[Block], faults: Faults) -> Batch:
        """Add the costs that need a field which is known only with the label, such as the amount lost."""
        inputs, outcomes = (self._costs.inputs(blocks, outcome=outcome) for outcome in (False, True))
        rows = np.flatnonzero(batch.scorable & ~batch.uncosted & (batch.labels != NO_LABEL))
        costs = batch.labelled_costs.copy()
        costs[rows], outcome_faults = self._costs.with_outcome(
            costs[rows], batch.labels[rows], [inputs[row] | outcomes[row] for row in rows]
        )
        faults |= {int(rows[index]): fault for index, fault in outcome_faults.items()}
        return batch.with_columns(
            labelled_costs=costs,
            cost_inputs=np.where(
                batch.uncosted, batch.cost_inputs, objects(map(msgspec.json.encode, inputs))
            ),
            outcomes=objects(map(msgspec.json.encode, outcomes)),
        )

    def _overlong_texts(self, blocks: list[Block]) -> Faults:
        faults: Faults = {}
        start, limit = 0, self._config.limits.text_characters
        for block in blocks:
            for place in block.layout.text:
                for row, text in enumerate(block.values(place), start):
                    if isinstance(text, str) and len(text) > limit:
                        detail = f"{block.layout.names[place]!r} is longer than limits.text_characters"
                        faults.setdefault(row, BadRecord("too_large", detail))
            start += len(block.rows)
        return faults


def _read_each(values: list[Any], read: Callable[[Any], Any], errors: dict[int, Any]) -> list[Any]:
    """Read each value. One that cannot be read gives None, and its error is added to `errors`."""
    with suppress(BadRecord, ValueError):
        return list(map(read, values))
    results = []
    for row, value in enumerate(values):
        try:
            results.append(read(value))
        except (BadRecord, ValueError) as error:
            results.append(None)
            errors.setdefault(row, error)
    return results


def _lacks(name: str, layout: Layout) -> str:
    if name in layout.names:
        return f"{name!r} is blank"
    return f"there is no field {name!r}{suggestion(name, layout.names)}"


def _keys(ids: list[Any], faults: Faults) -> list[str]:
    """The ids as the text that the join uses; empty for a blank id. Part of the state format."""
    if set(map(type, ids)) == {int}:
        return list(map(str, ids))
    if are_spelled_out(ids) and max(map(len, ids)) <= _LONGEST_ID:
        return ids
    return _read_each(ids, _key, faults)


def _key(event_id: object) -> str:
    if type(event_id) is int:
        return str(event_id)
    if isinstance(event_id, bool | list) or (isinstance(event_id, float) and math.isinf(event_id)):
        raise BadRecord("bad_id", "an id must be a string or a number")
    if len(key := spelled_id(event_id)) > _LONGEST_ID:
        raise BadRecord("bad_id", f"the id is longer than {_LONGEST_ID} characters")
    return key
