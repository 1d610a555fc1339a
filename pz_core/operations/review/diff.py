"""`pz diff`: the course of a comparison."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pz_core import sql
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.planning.windows import windows_of
from pz_core.engine.request import RunRequest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.signals import interruptibly
from pz_core.engine.workspace.folders import live_run_folder, new_run_id
from pz_core.graph import MAIN_CATALOG, CheckNode, Graph, Node
from pz_core.operations.review.checks import Verdicts
from pz_core.operations.review.commits import compile_commit
from pz_core.operations.review.findings import Findings
from pz_core.operations.review.masks import Masks
from pz_core.operations.review.report import Report
from pz_core.operations.review.scope import Scope
from pz_core.operations.review.sources import Copies, SourceReads
from pz_core.operations.review.versions import Version
from pz_core.operations.run_values import with_run_values
from pz_core.secrets import Scrubber


def compare_with_commit(
    graph: Graph, ref: str, selected: Collection[str], request: RunRequest
) -> Report:
    """Of the selected nodes that the changes since the commit reach."""
    commit = compile_commit(graph, ref)
    scope = Scope(commit, graph, selected)
    started_at = datetime.now(UTC)
    notes = [*scope.notes(), *_window_notes(graph, scope.of_new, request, started_at)]
    run_id = new_run_id(started_at)
    old, new = (with_run_values(each, run_id, started_at) for each in (commit.graph, graph))
    redaction = Redaction(_redacted_in(old) | _redacted_in(new))
    masks = Masks(redaction, Scrubber(old.secrets | new.secrets))

    with ExitStack() as stack:
        folder = stack.enter_context(_work_folder(graph, run_id))
        reads = SourceReads(folder / "scratch", request, started_at)
        reads.read(commit, old, new, scope)
        staging = stack.enter_context(closing(StagingDatabase(graph.project)))
        staging.open(folder)

        def version(of: Graph, catalog: str, copies: Copies) -> Version:
            return Version(
                graph=of,
                staging=staging,
                catalog=catalog,
                db=stack.enter_context(staging.stage("", catalog)).db,
                copies=copies,
                redaction=redaction,
                started_at=started_at,
                partition=request.partition,
            )

        before, after = (
            version(old, "earlier", reads.before),
            version(new, MAIN_CATALOG, reads.after),
        )
        interruptibly(staging, lambda: after.build(new.ancestors(scope.shared)))
        before.take_from(after, scope.shared)
        with _one_thread(after.db):
            before.build(scope.of_old)
            after.build(scope.of_new)

        findings = Findings(old=before, new=after, scope=scope, masks=masks)
        diffs = interruptibly(staging, lambda: list(map(findings.of_pipeline, scope.pipelines)))
        verdicts = Verdicts(old=before, new=after, masks=masks)
        checks = list(new.all(CheckNode, new.ordered(scope.compared)))
        notes += [note for check in checks for note in verdicts.notes_on(check)]
        return Report(
            against=ref,
            commit=commit.id,
            pipelines=tuple(diffs),
            failing_checks=tuple(filter(None, map(verdicts.newly_failing, checks))),
            other_changes=tuple(scope.other_changes()),
            errors=tuple(findings.other_errors()),
            notes=tuple(dict.fromkeys(map(redaction.of_text, notes + reads.notes))),
        )


def _redacted_in(graph: Graph) -> frozenset[str]:
    """In any flow, since a change can move a column from one to another."""
    notes = (note for file in graph.project.pipelines.values() for note in file.sidecar.columns)
    return frozenset(note.name.lower() for note in notes if note.redact)


def _window_notes(
    graph: Graph, names: Collection[str], request: RunRequest, now: datetime
) -> Iterator[str]:
    nodes = graph.all(Node, graph.ordered(names))
    for partitioning in {str(n.partitioning): n.partitioning for n in nodes}.values():
        if partitioning:
            windows = windows_of(partitioning, request.partition, now)
            span = (
                windows[0].name if len(windows) == 1 else f"{windows[0].name}..{windows[-1].name}"
            )
            yield f"partitioned pipelines are compared for {span}; --partition chooses"


@contextmanager
def _work_folder(graph: Graph, run_id: str) -> Iterator[Path]:
    """As a run's, so that the next sweep removes it if the process is killed."""
    with live_run_folder(graph.project, run_id, step=None) as folder:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _one_thread(db: sql.Database) -> Iterator[None]:
    """Threads break ties and add up fractions in any order, which would pass for differences."""
    threads = sql.fetch_value(db, "SELECT current_setting('threads')")
    db.execute("SET GLOBAL threads = 1")
    yield
    db.execute(f"SET GLOBAL threads = {threads}")
