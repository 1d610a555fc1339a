"""What a test's `overrides` mean for the nodes that it runs."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pz_core.compiler.unused import named_vars
from pz_core.engine.planning.windows import windows_of
from pz_core.errors import ProjectError, counted, suggest
from pz_core.graph import Graph, Node, PipelineNode, SourceNode
from pz_core.project.environment import referenced_names
from pz_core.project.partitions import Window
from pz_core.project.unit_tests import Overrides, UnitTest, bad_test
from pz_core.state.records import Position, position_at


def refuse_unknown_names(overrides: Overrides, graph: Graph) -> None:
    """With a misspelt one, the test would run on the project's own value."""
    project = graph.project
    known = {*project.settings.vars, *project.target.vars}
    if not known.issuperset(overrides.vars):
        known |= named_vars(project)
    if unknown := overrides.vars.keys() - known:
        message = f"nothing declares or reads the var '{min(unknown)}'"
        raise bad_test(overrides.at("vars"), message, suggest(min(unknown), known, "remove it"))
    if not overrides.env_vars:
        return
    known = {*project.settings.env, *referenced_names(project.written_settings)}
    if unknown := overrides.env_vars.keys() - known:
        message = f"project.yml does not declare the environment variable {min(unknown)}"
        raise bad_test(overrides.at("env_vars"), message, suggest(min(unknown), known, "remove it"))


def positions_of(overrides: Overrides, chain: Mapping[str, Node]) -> dict[str, Position]:
    """By source. One that has none is loaded as for the first time."""
    place = overrides.at("watermark")
    sources = {n.full_name: n for n in chain.values() if isinstance(n, SourceNode) and n.cursor}
    positions = {}
    for name, text in overrides.watermark.items():
        if not sources:
            hint = "remove it, or give rows for the source in the place of a ref() below it"
            raise bad_test(place, "this test reads no source incrementally", hint)
        if not name and len(sources) > 1:
            hint = f"name each, as in `watermark: {{ {min(sources)}: {text} }}`"
            raise bad_test(place, "this test reads several sources incrementally", hint)
        source = sources.get(name or min(sources))
        if source is None or source.cursor is None:
            raise bad_test(place, f"'{name}' is no incremental source here", suggest(name, sources))
        try:
            positions[source.name] = position_at(source.cursor, text)
        except ValueError:
            hint = "write a number, a date or a timestamp, as in 2026-01-03 08:00:00"
            raise bad_test(place, f"'{text}' is no cursor value", hint) from None
    return positions


def window_of(test: UnitTest, pipeline: str, chain: Mapping[str, Node]) -> Window | None:
    """With only a clock, it is the latest one that is complete by then, as in a run."""
    overrides = test.overrides
    partitioning = next(filter(None, (node.partitioning for node in chain.values())), None)
    if partitioning is None:
        if overrides.window:
            raise bad_test(overrides.at("window"), f"{pipeline} is not partitioned", "remove it")
        return None
    if overrides.window is None and overrides.now is None:
        if not any(map(_depends_on_window, chain.values())):
            return None
        hint = f"add `overrides: {{ window: {partitioning.start} }}`"
        raise bad_test(test.at(), f"{pipeline} is partitioned, and this test names no window", hint)
    place = overrides.at("window" if overrides.window else "now")
    # A test may name a window that is yet to come.
    now = datetime(9000, 1, 1, tzinfo=UTC) if overrides.window else overrides.now
    assert now is not None
    try:
        windows = windows_of(partitioning, overrides.window, now)
    except ProjectError as error:
        [problem] = error.problems
        hint = problem.hint.replace("--partition", "`window`")
        raise bad_test(place, problem.message, hint) from None
    if len(windows) > 1:
        message = f"'{overrides.window}' covers {counted(len(windows), 'window')}"
        raise bad_test(place, message, "name one, and write a test for each")
    return windows[0]


def _depends_on_window(node: Node) -> bool:
    if isinstance(node, PipelineNode):
        return any(name.startswith("partition_") for name in node.query.variables)
    return isinstance(node, SourceNode) and node.options.window_column is not None
