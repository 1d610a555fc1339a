"""A sink is written unless its destination provably still holds this very result."""

import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from pz_core.connectors.api import Context, Write
from pz_core.engine.digests import digest_of
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.parents import open_stored
from pz_core.engine.nodes.sink import write_sink
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.decision import Decision, Parents
from pz_core.engine.reuse.keys import miss, proof_of, sink_basis
from pz_core.engine.reuse.run_store import RunStore, age_of
from pz_core.engine.reuse.sink_memory import SinkMemory
from pz_core.errors import Code, ConnectorError, ProjectError
from pz_core.frozen import Frozen
from pz_core.graph import SinkNode, SourceNode
from pz_core.store.results import Proof, Result
from pz_core.store.slots import Slot


class SinkRules(Frozen):
    kept: RunStore

    def look_up(self, task: Task[SinkNode], parents: Parents, context: Context) -> Decision:
        sink = task.node
        if sink.strategy.duplicates_on_repeat:
            return Decision(reason="an append always adds its rows")
        if self.kept.request.full_refresh:
            return Decision(reason="--full-refresh")
        basis = sink_basis(self.kept.graph, sink, task.window, parents)
        latest = self.kept.store.history(task.slot, context).latest
        if latest is None or latest.key != digest_of(basis):
            return miss(basis, latest)
        if latest.proof is None:
            return Decision(reason="nothing proves that its destination still holds these rows")
        if self._proof(task, latest.proof.token) != latest.proof:
            return Decision(reason="its destination is not as it was left")
        return Decision(reason="its destination holds these rows", found={task.window_name: latest})

    def reuse(
        self, task: Task[SinkNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        result, pipeline = decision.result, inputs.parents[task.node.pipeline]
        memory = SinkMemory(self.kept, task, inputs, context)
        if memory.sources_read_at != result.sources_read_at and not memory.has_later_history():
            renewed = result.model_copy(update={"sources_read_at": memory.sources_read_at})
            self.kept.record(task.slot, renewed, context.reports)
        output = TaskOutput(
            columns=pipeline.columns,
            rows=result.count,
            version=result.key,
            sample=pipeline.sample,
            destination=result.destination,
            rows_in_all=result.rows_in_all,
            ranges=(f"window {task.window.name}",) if task.window else (),
            reused=True,
        )
        return self._with_newer_sources_noted(output, task, inputs, context.reports)

    def make(
        self, task: Task[SinkNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        sink = task.node
        has_positions = sink.is_incremental or context.run.former_positions.has_sink(sink)
        if has_positions and not sink.is_incremental and not sink.partitioning:
            for name, source in inputs.sources.items():  # Its positions are renewed from these.
                rows = source.results[None].rows
                assert rows is not None
                open_stored(rows, name, task, context)
        memory = SinkMemory(self.kept, task, inputs, context)
        if memory.has_later_history():
            return self._passed_over(task, inputs, context)
        self._note_write(sink, context.reports)
        try:
            output = write_sink(
                task,
                inputs,
                context,
                wants_version=memory.rows_to_keep is not None,
                last_write=memory.last_write(),
            )
        finally:
            self._note_write(sink, context.reports)
        if output.was_committed_before:
            return replace(output, reused=True)
        self._warn_of_older_partners(sink, inputs, context.reports)
        if sink.is_incremental or sink.strategy.duplicates_on_repeat:
            return output
        output = self._with_newer_sources_noted(output, task, inputs, context.reports)
        basis = sink_basis(self.kept.graph, sink, task.window, inputs.results_for(task.window_name))
        # With no proof it is always written, which is what keeps its former positions true.
        proof = None if has_positions else self._proof_after(output, task, memory.latest)
        result = Result(
            key=digest_of(basis),
            basis=basis,
            version=digest_of(basis),
            made_at=datetime.now(UTC),
            count=output.rows,
            rows_in_all=output.rows_in_all,
            is_steady=False,
            proof=proof,
            rows=memory.rows_to_keep if output.table_version else None,
            table_version=output.table_version,
            sources_read_at=memory.sources_read_at,
            destination=self.kept.connections.scrubber.text(output.destination or ""),
        )
        self.kept.record(task.slot, result, context.reports)
        return replace(output, version=result.key)

    def _passed_over(
        self, task: Task[SinkNode], inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        context.reports.notify(
            "not written, since a run that read its sources later has written this history"
        )
        pipeline = inputs.parents[task.node.pipeline]
        address = context.run.leases.of(task.node).address
        return TaskOutput(columns=pipeline.columns, rows=0, destination=address, reused=True)

    def _proof_after(
        self, output: TaskOutput, task: Task[SinkNode], before: Result | None
    ) -> Proof | None:
        """A write that changes nothing may commit nothing, so the last one's proof goes on."""
        proof = self._proof(task, output.token) if output.token else None
        is_unchanged = output.changes and output.changes.is_nothing
        if proof is None and is_unchanged and before and before.proof:
            return before.proof if self._proof(task, before.proof.token) == before.proof else None
        return proof

    def _warn_of_older_partners(self, sink: SinkNode, inputs: Inputs, context: Context) -> None:
        """The sink's position has passed its new rows, so no later run joins them again."""
        advances = [inputs.sources[name].extent.advances[sink.name] for name in sink.follows]
        if not any(advance.position for advance in advances):
            return
        for source in self.kept.graph.all(SourceNode, sorted(inputs.sources)):
            loaded = inputs.sources[source.name]
            if source.is_python_asset:  # Even in one run, its step ends before the rows are read.
                context.warn(
                    Code.INCREMENTAL_GAP,
                    f"the new rows met {source.entity}, which was made before they were read, "
                    "and are not loaded again when it changes",
                    "to write them with its latest rows, mirror their source and merge the result",
                )
            elif loaded.is_from_earlier:
                context.warn(
                    Code.INCREMENTAL_GAP,
                    f"the new rows met {source.full_name} as it was read at "
                    f"{age_of(loaded.results[None])}, and are not loaded again when it changes",
                    f"select source:{source.full_name} too, so that it is as new as they are",
                )

    def _with_newer_sources_noted(
        self, output: TaskOutput, task: Task[SinkNode], inputs: Inputs, context: Context
    ) -> TaskOutput:
        """Asked after the write, so that of two runs that overlap, the last to write finds out."""
        newer = []
        for name, source in inputs.sources.items():
            node = self.kept.graph.get(SourceNode, name)
            window = source.window_read_by(task.window_name)
            used = {Slot(name, window): source.results.get(window)}
            if node.is_python_asset:
                parts = self.kept.python_parts.copy()  # Other tasks add to them.
                used = {slot: part for slot, part in parts.items() if slot.label == node.entity}
            with self.kept.tolerating(context):
                if any(each and self._is_overtaken(each, slot) for slot, each in used.items()):
                    newer.append(node.full_name)
        if not newer:
            return output
        context.warn(
            Code.OVERTAKEN,
            f"another run has read a newer version of {', '.join(sorted(newer))} than the one "
            "that these rows come from",
            f"run {task.node.name} again",
        )
        # A sensor or --until-caught-up would run the latest window, which may not be this one.
        return replace(output, behind=task.window is None)

    def _is_overtaken(self, used: Result, slot: Slot) -> bool:
        if self.kept.missed.is_outdated_by_another_run(slot.node, used):
            return True
        latest = self.kept.store.history(slot, Context()).latest
        if latest is None or latest.key != used.key:
            return False
        return latest.version != used.version and latest.made_at > used.made_at

    def _proof(self, task: Task[SinkNode], token: str) -> Proof | None:
        """None also where the destination cannot be asked. Only a write says why."""
        sink = task.node
        request = Write(
            entity=sink.entity,
            options=sink.options,
            token=token,
            window_name=task.window_name if sink.options.window_column else None,
        )
        with suppress(ConnectorError, ProjectError, OSError):
            if version := self.kept.connections[sink.connection].written_version(request):
                return proof_of(version, token)
        return None

    def _note_write(self, sink: SinkNode, context: Context) -> None:
        """Outdate what is stored of the sources that read it back.

        This comes before a write too, in case the process dies once it has committed.
        """
        readers = [each for each in self._read_back if sink.name in each.writers]
        if not readers:
            return
        now = datetime.now(UTC)
        note = Result(
            key="", basis={}, version=uuid.uuid4().hex, made_at=now, count=0, is_steady=False
        )
        with self.kept.tolerating(context):
            self.kept.store.change_history(
                Slot.of_writes(sink.name),
                lambda history: history.model_copy(update={"latest": note}),
            )
            return
        for source in readers:
            self.kept.missed.note(source.name)

    @cached_property
    def _read_back(self) -> list[SourceNode]:
        return [source for source in self.kept.graph.all(SourceNode) if source.writers]
