"""Words what differs between two built versions, with nothing private in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pz_core import sql
from pz_core.engine.contracts import contract_breaches
from pz_core.engine.nodes.check import check_failed
from pz_core.engine.staging.clock import CLOCK_WORDS
from pz_core.engine.staging.samples import is_redacted, shortened
from pz_core.graph import CheckNode, PipelineNode, SinkNode, SourceNode
from pz_core.operations.differences import keys_of
from pz_core.operations.review.report import FailingCheck, PipelineDiff
from pz_core.operations.review.rows import RowComparison, column_changes
from pz_core.operations.review.versions import Version
from pz_core.parsing.steadiness import all_causes
from pz_core.secrets import MASK, Scrubber

_SAME_FOR_BOTH = CLOCK_WORDS | {"getvariable"}


@dataclass(frozen=True, kw_only=True)
class Findings:
    old: Version
    new: Version
    changed: set[str]
    scrubber: Scrubber

    def of_pipeline(self, name: str) -> PipelineDiff:
        earlier, present = (_pipeline(version, name) for version in (self.old, self.new))
        node = present or earlier
        assert node is not None
        diff = PipelineDiff(name=name, file=node.location.file, change="downstream")
        if earlier is None or present is None:
            diff = replace(diff, change="added" if present else "removed")
        elif name in self.changed:
            diff = replace(diff, change="changed")

        if present and (culprit := self.new.held_by.get(name)):
            if culprit != name:
                return replace(diff, notes=(f"not compared, since {culprit} fails",))
            return replace(diff, errors=(self.scrubber.problem(self.new.failures[name]),))
        after = self.new.relations[name] if present else None
        errors = contract_breaches(present, self._columns(after)) if present else []
        diff = replace(diff, errors=tuple(map(self.scrubber.problem, errors)))
        if earlier and (culprit := self.old.held_by.get(name)):
            reason = self.scrubber.text(self.old.failures[culprit].message.partition("\n")[0])
            return replace(
                diff, notes=(f"not compared, since {culprit} fails at the commit: {reason}",)
            )
        before = self.old.relations[name] if earlier else None
        return self._compared(diff, before, after)

    def _compared(self, diff: PipelineDiff, before: str | None, after: str | None) -> PipelineDiff:
        """The version that lacks the pipeline counts as having none of its rows."""
        old_columns, new_columns = self._columns(before), self._columns(after)
        comparison = RowComparison(
            self.new.db,
            before or f"(FROM {after} LIMIT 0)",
            after or f"(FROM {before} LIMIT 0)",
            self._shown,
        )
        keys = keys_of(self.new.graph, diff.name) + keys_of(self.old.graph, diff.name)
        key = next(filter(comparison.identifies_rows, keys), ())
        rows = comparison.compare(key)
        notes = []
        if keys and not key and before and after:
            notes.append(f"({', '.join(keys[0])}) does not tell the rows of both versions apart")
        if _order_of_shared(old_columns, new_columns) != _order_of_shared(new_columns, old_columns):
            notes.append("its columns come in another order")
        diff = replace(diff, columns=column_changes(old_columns, new_columns), rows=rows)
        if before and after and not diff.is_the_same:
            notes += self._doubts(self.new.graph.get(PipelineNode, diff.name))
        return replace(diff, notes=tuple(notes))

    def _doubts(self, pipeline: PipelineNode) -> Iterator[str]:
        graph = self.new.graph
        for cause in all_causes(pipeline.query.sql, pipeline.upstream):
            if _SAME_FOR_BOTH.isdisjoint(re.findall(r"\w+", cause.lower())):
                yield f"{cause}, so some differences may not come from the change"
                break
        sinks = {sink.name for sink in graph.all(SinkNode, graph.children[pipeline.name])}
        for source in graph.all(SourceNode):
            if sinks.intersection(source.writers):
                yield f"{source.full_name} is read back as it is now, without these differences"

    def of_check(self, check: CheckNode) -> FailingCheck | None:
        """None unless it begins to fail."""
        name, old, new = check.name, self.old, self.new
        if name in new.failures:
            if name in old.failures:
                return None
            problem = self.scrubber.problem(new.failures[name])
            return FailingCheck(
                name=name, severity=check.severity, violations=None, problem=problem
            )
        count = new.violations.get(name, 0)
        if not count or self._failed_before(check):
            return None
        sample = new.samples.get(name)
        if sample:
            rows = (tuple(map(self._shown, sample.columns, row)) for row in sample.rows)
            sample = replace(sample, rows=tuple(rows))
        return FailingCheck(
            name=name,
            severity=check.severity,
            violations=count,
            problem=self.scrubber.problem(check_failed(check, count)),
            sample=sample,
        )

    def _failed_before(self, check: CheckNode) -> bool:
        """One that only warned then, and is an error now, did not."""
        if not self.old.violations.get(check.name):
            return False
        return (
            check.severity == "warn"
            or self.old.graph.get(CheckNode, check.name).severity == "error"
        )

    def _columns(self, relation: str | None) -> list[sql.Column]:
        columns = sql.columns_of(self.new.db, relation) if relation else ()
        return [column._replace(type=self.scrubber.text(column.type)) for column in columns]

    def _shown(self, column: str, cell: str | None) -> str | None:
        if is_redacted(column, self.new.redaction.names):
            return MASK
        return shortened(cell and self.scrubber.text(cell))


def _pipeline(version: Version, name: str) -> PipelineNode | None:
    node = version.graph.nodes.get(name)
    return node if isinstance(node, PipelineNode) else None


def _order_of_shared(columns: list[sql.Column], others: list[sql.Column]) -> list[str]:
    return [column.name for column in columns if column.name in dict(others)]
