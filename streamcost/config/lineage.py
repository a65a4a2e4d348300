"""Tracks which fields each of `[fields]` is made from, and what it inherits. All names are canonical."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from streamcost.config.expression import Expression
from streamcost.config.names import canonical, is_within
from streamcost.config.settings import Config
from streamcost.config.syntax import Field, Operation


class Lineage:
    """The dependency graph of the formulas in `[fields]`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.formulas = {canonical(name): formula for name, formula in config.fields.items()}

    def in_order(self) -> list[str]:
        """The made fields, each after its inputs. Raises CycleError if there is no such order.

        In its own formula, a field's name means what the record came with.
        """
        inputs = {name: sorted(formula.fields - {name}) for name, formula in self.formulas.items()}
        return [name for name in TopologicalSorter(inputs).static_order() if name in inputs]

    def with_products(self, names: Iterable[str]) -> frozenset[str]:
        """These fields, and all that are made from them or from a field in them."""
        found = set(names)
        while new := {
            name
            for name, formula in self.formulas.items()
            if name not in found and any(is_within(field, found) for field in formula.fields)
        }:
            found |= new
        return frozenset(found)

    def with_inputs(self, names: Iterable[str]) -> frozenset[str]:
        """These fields, and all that they are made from."""
        found = set(names)
        while new := {f for name in found & self.formulas.keys() for f in self.formulas[name].fields} - found:
            found |= new
        return frozenset(found)

    def outcome_fields(self) -> frozenset[str]:
        """The fields of event.outcome, and all that are made from them or from a label."""
        return self.with_products(self._stated_outcomes() | self._labels()) - (
            self._labels() - self._stated_outcomes()
        )

    def known_only_with_the_label(self) -> frozenset[str]:
        return self.outcome_fields() | self._labels()

    def leak_prone_fields(self) -> frozenset[str]:
        """The inputs of a label or an outcome, which may give it away, and all that are made from them.

        Where event.outcome names one of a formula's fields, its others are taken to be harmless.
        """
        late, found = self._stated_outcomes() | self._labels(), set[str]()
        for name in late & self.formulas.keys():
            if late.isdisjoint(inputs := self.with_inputs([name]) - {name}):
                found |= inputs
        return self.with_products(found)

    def superseded(self) -> frozenset[str]:
        """The fields that another one holds under a new name, or decoded."""
        return frozenset(
            original
            for name, formula in self.formulas.items()
            if _is_another_form(formula)
            for original in formula.fields - {name}
        )

    def _stated_outcomes(self) -> frozenset[str]:
        stated, importance = self._config.event.outcome, self._config.costs.importance
        return frozenset(map(canonical, stated or (importance.fields if importance else ())))

    def _labels(self) -> frozenset[str]:
        config = self._config
        names = [
            *config.label_fields,
            config.event.label_time,
            *(s.label for s in config.sources_among_events),
        ]
        return frozenset(canonical(name) for name in names if name)


def _is_another_form(formula: Expression) -> bool:
    root = formula.root
    return isinstance(root, Field) or (isinstance(root, Operation) and root.symbol == "decimal")
