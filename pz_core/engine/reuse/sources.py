"""A source is read unless a stored version of it serves."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pz_core.connectors.api import Context, RowChanges
from pz_core.engine.digests import digest_of
from pz_core.engine.extract.load import Extent
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.mirror import with_refresh_reported
from pz_core.engine.nodes.output import Inputs, LoadedSource, TaskOutput, WindowRows
from pz_core.engine.nodes.parents import open_stored
from pz_core.engine.nodes.source import compare_shape
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.decision import ByWindow, Decision, Parents
from pz_core.engine.reuse.files import drafting, preview_of
from pz_core.engine.reuse.run_store import RunStore
from pz_core.engine.reuse.source_lookup import SourceLookup
from pz_core.engine.reuse.source_read import mirror_as_result, read_into_store
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import SourceNode
from pz_core.store.results import Rows
from pz_core.store.store import changed_local_file


class SourceRules(Frozen):
    kept: RunStore

    def look_up(self, task: Task[SourceNode], parents: Parents, context: Context) -> Decision:
        lookup = SourceLookup(self.kept, task, context)
        if task.node.cursor:
            version = None if task.node.narrowed else lookup.exact_version()
            return Decision(reason=f"{task.node.full_name} is incremental", exact_version=version)
        return lookup.decide()

    def reuse(
        self, task: Task[SourceNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        lookup, found = SourceLookup(self.kept, task, context.reports), decision.found
        first = decision.result
        assert first.rows is not None
        assert first.read is not None
        if decision.is_latest:
            context.reports.notify(decision.reason)
        else:
            self._check_shape(first.rows, task, context)
            found = self._confirm(decision, lookup)
        if not decision.is_pinned:
            found = self._pin(found, lookup, was_read=not decision.is_latest)
        repeated = [each for each in first.read.warnings if each not in context.reports.warnings]
        context.reports.warnings.extend(repeated)
        output = self._output_of(found, task, context, is_from_earlier=decision.is_latest)
        if task.node.is_mirrored and not decision.is_latest:
            return replace(output, changes=RowChanges(fetched=0, total=output.rows))
        return output

    def make(
        self, task: Task[SourceNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        lookup = SourceLookup(self.kept, task, context.reports)
        if task.node.is_mirrored and not task.node.partitioning:
            output, results = self._refresh(lookup, context)
        else:
            with drafting(self.kept, context) as draft:
                output, results = read_into_store(lookup, draft, decision, inputs)
        for window, result in results.items():
            self.kept.record(lookup.slot(window), result, context.reports)
        if not task.node.cursor:
            pinned = self._pin(results, lookup, was_read=True)
            if _version_of(pinned) != _version_of(results):
                context.reports.notify(
                    "keeps to the version that another step of this run has read"
                )
                return self._output_of(pinned, task, context, is_from_earlier=True)
        loaded = replace(output.sources[task.node.name], results=results)
        return replace(
            output,
            relation=None,
            results=results,
            version=_version_of(results),
            sources={task.node.name: loaded},
        )

    def _refresh(self, lookup: SourceLookup, context: TaskContext) -> tuple[TaskOutput, ByWindow]:
        """The result has the mirror's own files, which are opened only if something reads them."""
        refreshed, result = mirror_as_result(lookup, context)
        assert result.rows is not None
        self._check_shape(result.rows, lookup.task, context)
        output = self._output_of({None: result}, lookup.task, context, is_from_earlier=False)
        return with_refresh_reported(replace(output, reused=False), refreshed), {None: result}

    def _check_shape(self, rows: Rows, task: Task[SourceNode], context: TaskContext) -> None:
        """The accepted shape may have changed, though the source has not."""
        is_watched = self.kept.graph.project.settings.on_source_drift != "ignore"
        if not task.node.options.columns and (is_watched or self.kept.request.accepts_shapes):
            open_stored(rows, task.node.name, task, context)
            compare_shape(task.node, context.stage, context.run)

    def _confirm(self, decision: Decision, lookup: SourceLookup) -> ByWindow:
        """Record that what was found is up to date."""
        found = decision.found
        if self.kept.request.is_trial:
            return found
        confirmed = dict(found)
        with self.kept.tolerating(lookup.context):
            for window, result in found.items():
                assert result.read is not None
                read = result.read.model_copy(update={"writes": lookup.writes})
                update = {"made_at": decision.made_at, "read": read}
                confirmed[window] = result.model_copy(update=update)
                self.kept.record(lookup.slot(window), confirmed[window], lookup.context)
        return confirmed

    def _pin(self, results: ByWindow, lookup: SourceLookup, *, was_read: bool) -> ByWindow:
        pinned = dict(results)
        with self.kept.tolerating(lookup.context):
            for window, result in results.items():
                pin = self.kept.new_pin(result, was_read=was_read)
                pinned[window] = self.kept.pin(
                    lookup.slot(window), pin, lookup.context, keeps=partial(lookup.serves, window)
                )
        return pinned

    def _output_of(
        self,
        found: ByWindow,
        task: Task[SourceNode],
        context: TaskContext,
        *,
        is_from_earlier: bool,
    ) -> TaskOutput:
        shown = max(found.values(), key=lambda result: result.count)
        assert shown.rows is not None
        assert shown.read is not None
        loaded = LoadedSource(
            relation=task.full_relation,
            extent=Extent(),
            guard=_guard_of(shown.rows),
            is_untyped=shown.read.is_untyped,
            results=found,
            is_from_earlier=is_from_earlier,
        )
        return TaskOutput(
            results=found,
            columns=shown.rows.columns,
            rows=sum(result.count for result in found.values()),
            version=_version_of(found),
            sources={task.node.name: loaded},
            sample=preview_of(self.kept, shown.rows, task, context),
            reused=True,
            fingerprint=shown.read.fingerprint,
            by_window={window: WindowRows(each.count, None) for window, each in found.items()},
        )


def _version_of(results: ByWindow) -> str:
    versions = [result.version for result in results.values()]
    return versions[0] if len(versions) == 1 else digest_of(versions)


def _guard_of(rows: Rows) -> Callable[[], None] | None:
    def confirm_unchanged() -> None:
        if path := changed_local_file(rows):
            message = f"{path} changed while the run was reading it"
            hint = "run again once its writer has finished"
            raise ConnectorError(Code.FILES_DISAGREE, message, hint)

    return confirm_unchanged if rows.local_files else None
