"""Resolves a query's names and expressions to columns."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field

from pz_core.compiler.incremental.periods import period_taken
from pz_core.compiler.incremental.terms import (
    Column,
    Computed,
    Stored,
    Table,
    inputs_of,
    periods_of,
)
from pz_core.frozen import Frozen
from pz_core.parsing.trees import Tree, constant_text, is_column, walk


class Columns(Frozen):
    """The columns of a relation."""

    named: tuple[tuple[str, Column], ...] = ()
    """In order, with lower-case names."""
    rest: tuple[Table, ...] = ()
    """Tables whose columns it has too, through a star."""

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(self.named + other.named, self.rest + other.rest)

    def get(self, name: str) -> Column:
        name = name.lower()
        found = [term for own, column in self.named if own == name for term in column]
        return frozenset(found or (Stored(table, name) for table in self.rest))

    def renamed(self, names: Sequence[str]) -> "Columns":
        if not names:
            return self
        if self.rest:  # The order of a star's columns is not known.
            return Columns(rest=self.rest)
        pairs = zip(names, self.named, strict=False)
        first = tuple((name.lower(), column) for name, (_, column) in pairs)
        return Columns(first + self.named[len(first) :])


class Scope(Frozen):
    """The names that an expression can see."""

    relations: tuple[tuple[str, Columns], ...] = ()
    outer: "Scope | None" = None
    aliases: Mapping[str, Column] = field(default_factory=dict)

    def column(self, expression: Tree) -> Column:
        if is_column(expression):
            return self._named([part.lower() for part in expression["column_names"]])
        if taken := period_taken(expression):
            periods = periods_of(self.column(taken.time), taken.fields)
            if periods:
                return periods
        return self.computed(expression)

    def computed(self, expression: Tree) -> Column:
        """The expression as a column of its own, made from those that it names."""
        parts: list[object] = []
        inputs: set[Column] = set()
        for node in walk(expression, into_queries=False):
            if is_column(node):
                column = self.column(node)
                parts.append(hash(column))
                inputs |= inputs_of(column)
            else:
                parts += [node.get("class"), node.get("function_name"), constant_text(node)]
        if any(node.get("class") in ("WINDOW", "SUBQUERY") for node in walk(expression)):
            inputs.add(frozenset())  # Other rows decide its value, so it follows from nothing.
        shape = hashlib.sha256(repr(parts).encode()).hexdigest()
        return frozenset([Computed(shape, frozenset(inputs))])

    def star(self, star: Tree) -> Columns:
        label = star["relation_name"].lower()
        every = sum((own for name, own in self.relations if label in ("", name)), Columns())
        changed = {each["key"].lower(): self.column(each["value"]) for each in star["replace_list"]}
        for each in star["rename_list"]:
            changed[each["value"].lower()] = every.get(each["key"]["column"])
        gone = {*changed, *(name.lower() for name in star["exclude_list"])}
        kept = tuple((name, column) for name, column in every.named if name not in gone)
        return Columns(kept + tuple(changed.items()), every.rest)

    def _named(self, parts: list[str]) -> Column:
        *qualifiers, name = parts
        if qualifiers:
            labelled = (own for label, own in self._visible() if label == qualifiers[-1])
            if columns := next(labelled, None):
                return columns.get(name)
            return frozenset([Computed(".".join(parts), inputs_of(self._named(qualifiers)))])
        found = frozenset(term for _, own in self.relations for term in own.get(name))
        found |= self.aliases.get(name, frozenset())
        return found if found or self.outer is None else self.outer._named(parts)

    def _visible(self) -> Iterator[tuple[str, Columns]]:
        yield from self.relations
        if self.outer:
            yield from self.outer._visible()
