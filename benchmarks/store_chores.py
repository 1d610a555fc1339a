"""The untimed steps of the store's and the mirrors' workloads. Each runs in a project's folder."""

import json
import shutil
import time
import uuid
from pathlib import Path
from typing import Any

import click

import pz_core

_WHOLE_RUN_EVERY = 20


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("path", type=Path)
def edit(path: Path) -> None:
    """Make it SQL that the store has never seen, with the same result."""
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n-- {uuid.uuid4()}")


@main.command()
@click.argument("expected", type=int)
def expect_not_reused(expected: int) -> None:
    """Fail if the last run did other work than its workload claims."""
    names = [node["name"] for node in _last_runs_nodes() if not node.get("reused")]
    if len(names) != expected:
        raise click.ClickException(f"{expected} nodes should have run, but these did: {names}")


@main.command()
@click.argument("folder", type=Path)
def add_file(folder: Path) -> None:
    """Copy the first file to the end of the folder."""
    files = sorted(folder.iterdir())
    shutil.copyfile(files[0], folder / f"{len(files):05}.csv")
    time.sleep(1)  # A file that has only just changed would be read by the next run too.


@main.command()
@click.argument("folder", type=Path)
def expect_last_file_fetched(folder: Path) -> None:
    """Fail unless the last run's mirror has fetched as many rows as the last file has."""
    expected = len(max(folder.iterdir()).read_bytes().splitlines()) - 1
    [fetched] = [node["changes"]["fetched"] for node in _last_runs_nodes() if node.get("changes")]
    if fetched != expected:
        raise click.ClickException(f"{fetched} rows were fetched, and the new file has {expected}")


def _last_runs_nodes() -> Any:
    last = max(Path(".pz/runs").glob("*/run_results.json"), key=lambda path: path.stat().st_mtime)
    return json.loads(last.read_bytes())["nodes"]


@main.command()
@click.argument("seed", type=Path)
@click.argument("runs", type=int)
@click.argument("max_size", type=int)
def age(seed: Path, runs: int, max_size: int) -> None:
    """Run often, each time on new rows. Most runs take only the start of the graph."""
    graph = pz_core.compile_project(".")
    rows = seed.read_text(encoding="utf-8")
    for number in range(runs):
        seed.write_text(f"{rows}{-number - 1},0\n", encoding="utf-8")
        selection = "+step_10" if number % _WHOLE_RUN_EVERY else None
        *_, finished = pz_core.run(graph, selection)
        if not isinstance(finished, pz_core.RunFinished) or finished.status != "success":
            raise click.ClickException(f"run {number} failed")
        size = sum(path.stat().st_size for path in Path(".pz/store").rglob("*") if path.is_file())
        if size > max_size:
            raise click.ClickException(f"after run {number} the store has {size:,} bytes")
    seed.write_text(rows, encoding="utf-8")


if __name__ == "__main__":
    main()
