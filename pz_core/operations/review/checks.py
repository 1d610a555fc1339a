"""Tells which checks begin to fail."""

from collections.abc import Iterator
from dataclasses import replace

from pz_core.engine.nodes.check import check_failed
from pz_core.errors import counted
from pz_core.frozen import Frozen
from pz_core.graph import CheckNode
from pz_core.operations.review.masks import Masks
from pz_core.operations.review.report import FailingCheck
from pz_core.operations.review.versions import Version


class Verdicts(Frozen, kw_only=True):
    old: Version
    new: Version
    masks: Masks

    def newly_failing(self, check: CheckNode) -> FailingCheck | None:
        """None unless it begins to fail."""
        name, old, new = check.name, self.old, self.new
        if name in new.failures:
            if name in old.failures:
                return None
            problem = self.masks.scrubber.problem(new.failures[name])
            return FailingCheck(
                name=name, severity=check.severity, violations=None, problem=problem
            )
        count = new.violations.get(name, 0)
        if not count or self._failed_as_badly(check):
            return None
        sample = new.samples.get(name)
        if sample:
            rows = (tuple(map(self.masks.cell, sample.columns, row)) for row in sample.rows)
            sample = replace(sample, rows=tuple(rows))
        return FailingCheck(
            name=name,
            severity=check.severity,
            violations=count,
            problem=self.masks.scrubber.problem(check_failed(check, count)),
            sample=sample,
        )

    def notes_on(self, check: CheckNode) -> Iterator[str]:
        before, after = (each.violations.get(check.name, 0) for each in (self.old, self.new))
        if after and check.name in self.old.held_by:
            yield f"{check.name} could not be run at the commit, so it may have failed there too"
        elif 0 < before < after:
            yield f"{check.name} had {counted(before, 'violation')} then, and has {after:,}"

    def _failed_as_badly(self, check: CheckNode) -> bool:
        """Not so if it only warned at the commit, or has become blocking since."""
        if not self.old.violations.get(check.name):
            return False
        return _gravity(self.old.graph.get(CheckNode, check.name)) >= _gravity(check)


def _gravity(check: CheckNode) -> tuple[bool, bool]:
    return check.severity == "error", check.blocking
