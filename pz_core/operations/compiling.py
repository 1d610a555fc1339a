"""Compiling, for a command or a Dagster process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pz_core.compiler.compile import compile_loaded, finish_graph
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.errors import Problem
from pz_core.graph import Graph
from pz_core.project.loader import load_outline

LEAST_CACHED_PIPELINES = 100
"""Fewer compile in about the time that it takes to check a cache."""


def compile_with_cache(path: Path, vars: Mapping[str, Any], *, target: str | None = None) -> Graph:
    """Gives what `compile_project` does, and may keep a cache in the work folder."""
    problems: list[Problem] = []
    outline = load_outline(path.resolve(), problems, target)
    if len(outline.pipelines.queries) < LEAST_CACHED_PIPELINES:
        return compile_loaded(outline.completed(problems), vars, NO_RUN, problems)
    from pz_core.compiler.cache import sketch_with_cache

    project, sketch = sketch_with_cache(outline, vars, problems)
    return finish_graph(sketch, project, vars, problems)
