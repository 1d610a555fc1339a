"""Words how each pipeline differs between two built versions."""

import re
from collections.abc import Iterator
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.engine.contracts import contract_breaches
from pz_core.engine.extract.rows import StagedRows
from pz_core.engine.staging.clock import CLOCK_WORDS
from pz_core.engine.staging.queries import sql_problem
from pz_core.errors import Problem
from pz_core.frozen import Frozen
from pz_core.graph import PipelineNode, SinkNode, SourceNode
from pz_core.operations.differences import keys_of
from pz_core.operations.review.masks import Masks
from pz_core.operations.review.report import PipelineDiff
from pz_core.operations.review.rows import RowComparison, column_changes
from pz_core.operations.review.scope import Scope
from pz_core.operations.review.versions import Version
from pz_core.parsing.steadiness import all_causes

_SAME_FOR_BOTH = CLOCK_WORDS | {"getvariable"}


class Findings(Frozen, kw_only=True):
    old: Version
    new: Version
    scope: Scope
    masks: Masks

    def of_pipeline(self, name: str) -> PipelineDiff:
        earlier, present = (_pipeline(version, name) for version in (self.old, self.new))
        node = present or earlier
        assert node is not None
        diff = PipelineDiff(name=name, file=node.location.file, change="downstream")
        if earlier is None or present is None:
            diff = replace(diff, change="added" if present else "removed")
        elif name in self.scope.changed:
            diff = replace(diff, change="changed")
        if present:
            diff = replace(diff, errors=tuple(map(self._scrubbed, self._errors_of(present))))
        if name in self.new.failures:
            return diff
        if reason := self._why_not_compared(name):
            return replace(diff, notes=(f"not compared, since {reason}",))
        try:
            return self._compared(diff)
        except duckdb.OutOfMemoryException as error:
            problem = sql_problem(node.location, sql.explain_error(error))
            message = "there is too little memory to compare its rows"
            return replace(diff, errors=(*diff.errors, replace(problem, message=message)))

    def other_errors(self) -> Iterator[Problem]:
        """Of the sources, and of the pipelines that have not changed."""
        failures = self.new.failures.items()
        return (self._scrubbed(p) for name, p in failures if name not in self.scope.compared)

    def _errors_of(self, pipeline: PipelineNode) -> Iterator[Problem]:
        """With those of its sinks that are new."""
        name, new = pipeline.name, self.new
        if name in new.failures:
            yield new.failures[name]
        if name not in new.relations:
            return
        if not self._is_empty_and_untyped(name):
            yield from contract_breaches(pipeline, sql.columns_of(new.db, new.relations[name]))
        for sink in new.graph.all(SinkNode, new.graph.children[name]):
            if sink.name in new.failures and sink.name not in self.old.failures:
                yield new.failures[sink.name]

    def _is_empty_and_untyped(self, name: str) -> bool:
        new = self.new
        sources = new.graph.all(SourceNode, new.graph.ancestors([name]) & new.relations.keys())
        return StagedRows(new.db, new.relations[name]).is_empty() and any(
            StagedRows(new.db, new.relations[source.name]).is_untyped() for source in sources
        )

    def _why_not_compared(self, name: str) -> str | None:
        if source := self.scope.read_back.get(name):
            return f"it depends on {source.full_name}, which only a run writes anew"
        if culprit := self.new.held_by.get(name):
            return f"{culprit} fails"
        if culprit := self.old.held_by.get(name):
            reason = self._scrubbed(self.old.failures[culprit]).message.partition("\n")[0]
            return f"{culprit} fails at the commit: {reason}"
        return None

    def _compared(self, diff: PipelineDiff) -> PipelineDiff:
        """The version that lacks the pipeline counts as having none of its rows."""
        before, after = self._relations(diff.name)
        old_columns, new_columns = self._columns(before), self._columns(after)
        comparison = RowComparison(
            self.new.db,
            before or f"(FROM {after} LIMIT 0)",
            after or f"(FROM {before} LIMIT 0)",
            self.masks.cell,
        )
        keys = keys_of(self.new.graph, diff.name) + keys_of(self.old.graph, diff.name)
        key = next(filter(comparison.identifies_rows, keys), ())
        rows = comparison.compare(key)
        diff = replace(diff, columns=column_changes(old_columns, new_columns), rows=rows)
        if not (before and after):
            return diff
        notes = []
        if not rows.before and not rows.after:
            notes.append("neither version has a row, so only the columns are compared")
        if keys and not key:
            notes.append(f"({', '.join(keys[0])}) does not tell the rows of both versions apart")
        if _order_of_shared(old_columns, new_columns) != _order_of_shared(new_columns, old_columns):
            notes.append("its columns come in another order")
        if not diff.is_the_same:
            notes += _doubts(self.new.graph.get(PipelineNode, diff.name))[:1]
        return replace(diff, notes=tuple(notes))

    def _relations(self, name: str) -> list[str | None]:
        """Its rows before and after, with no redacted value for a column's name."""
        versions = (self.old, self.new)
        relations = [each.relations[name] if _pipeline(each, name) else None for each in versions]
        pivoted = [
            version.relations[ancestor]
            for version in versions
            if _pipeline(version, name)
            for pivot in version.graph.all(PipelineNode, version.graph.ancestors([name]))
            if "pivot" in pivot.query.sql.lower()
            for ancestor in version.graph.ancestors(pivot.upstream) & version.relations.keys()
        ]
        names = list({column.name: None for each in relations for column in self._columns(each)})
        hidden = self.masks.names_made_of_values(self.new.db, names, dict.fromkeys(pivoted))
        return [each and self._renamed(each, hidden) for each in relations]

    def _renamed(self, relation: str, new_names: dict[str, str]) -> str:
        names = [column.name for column in self._columns(relation)]
        listed = (f"{sql.identifier(n)} AS {sql.identifier(new_names.get(n, n))}" for n in names)
        return f"(SELECT {', '.join(listed)} FROM {relation})"

    def _columns(self, relation: str | None) -> list[sql.Column]:
        columns = sql.columns_of(self.new.db, relation) if relation else ()
        return [column._replace(type=self.masks.scrubber.text(column.type)) for column in columns]

    def _scrubbed(self, problem: Problem) -> Problem:
        return self.masks.scrubber.problem(problem)


def _pipeline(version: Version, name: str) -> PipelineNode | None:
    node = version.graph.nodes.get(name)
    return node if isinstance(node, PipelineNode) else None


def _doubts(pipeline: PipelineNode) -> list[str]:
    return [
        f"{cause}, so some differences may not come from the change"
        for cause in all_causes(pipeline.query.sql, pipeline.upstream)
        if _SAME_FOR_BOTH.isdisjoint(re.findall(r"\w+", cause.lower()))
    ]


def _order_of_shared(columns: list[sql.Column], others: list[sql.Column]) -> list[str]:
    return [column.name for column in columns if column.name in dict(others)]
