"""The untimed steps of the store's workloads. Each runs in a project's folder."""

import json
import uuid
from pathlib import Path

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
    last = max(Path(".pz/runs").glob("*/run_results.json"), key=lambda path: path.stat().st_mtime)
    nodes = json.loads(last.read_bytes())["nodes"]
    names = [node["name"] for node in nodes if not node.get("reused")]
    if len(names) != expected:
        raise click.ClickException(f"{expected} nodes should have run, but these did: {names}")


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
