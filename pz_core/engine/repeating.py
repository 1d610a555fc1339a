"""Runs that follow from an earlier one: a retry, and the next window of a catch-up."""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pz_core.compiler.compile import compile_project
from pz_core.engine.events import RunFinished
from pz_core.engine.options import RunOptions
from pz_core.engine.results import VERSION
from pz_core.engine.runner import Run, prepare_run
from pz_core.engine.workdir import results_newest_first
from pz_core.errors import bad_argument
from pz_core.graph import CheckNode, Graph
from pz_core.project.loader import load_project
from pz_core.project.yaml_reader import WrittenNumber


def retry(project_dir: Path, *, fail_fast: bool) -> Run | None:
    """A run of what failed or was skipped in the last run. None if nothing was."""
    for file, live in results_newest_first(load_project(project_dir.resolve(), problems=[])):
        try:
            results = json.loads(file.read_bytes())
            if results["version"] > VERSION:
                raise bad_argument(f"{file} is from a newer pz", "upgrade pz-dagster")
            if not results.get("request"):
                continue
            if live:
                raise bad_argument(f"run {results['runId']} is still going", "wait for it to end")
            unfinished = {node["name"] for node in results["nodes"] if node["status"] != "success"}
            variables = json.loads(results["request"]["vars"], parse_float=WrittenNumber)
            options = _options(results, fail_fast)
        except (ValueError, LookupError, TypeError):
            raise bad_argument(f"{file} is damaged", "select what to run with `pz run`") from None
        graph = compile_project(project_dir, variables)
        selected = unfinished & graph.nodes.keys()
        if not any(graph.nodes[name].partitioning for name in selected):
            options = replace(options, partition=None)
        return prepare_run(graph, selected, options) if selected else None
    raise bad_argument("there is no run to retry", "start one with `pz run`")


def _options(results: dict[str, Any], fail_fast: bool) -> RunOptions:
    request = results["request"]
    partition = request["partition"]
    if isinstance(partition, list):
        partition = datetime.fromisoformat(partition[0]), datetime.fromisoformat(partition[1])
    return RunOptions(
        fail_fast=fail_fast,
        full_refresh=request["fullRefresh"],
        partition=partition,
        retry_of=request["firstRunId"],
        windows_as_of=datetime.fromisoformat(request["windowsAsOf"]),
    )


def still_behind(graph: Graph, finished: RunFinished, selected: Iterable[str]) -> set[str]:
    """The sinks that have windows left, with the selected checks on their way."""
    sinks = {node.name for node in finished.nodes if node.behind}
    feeding = graph.ancestors(sinks)
    return sinks | {c.name for c in graph.all(CheckNode, selected) if c.pipeline in feeding}
