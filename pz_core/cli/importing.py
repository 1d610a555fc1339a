"""`pz import`."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from pz_core import operations
from pz_core.cli.init import common_files
from pz_core.cli.output import show_warnings
from pz_core.errors import Code, Problem, counted

_MOST_ALIKE = 5


@click.group("import")
def import_() -> None:
    """Make a pz project of another tool's."""


@import_.command()
@click.argument("root", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("new_root", metavar="NEW_DIR", type=click.Path(path_type=Path))
def dbt(root: Path, new_root: Path) -> None:
    """Make a pz project in NEW_DIR of the dbt project in DIR, which stays as it is."""
    imported = operations.import_dbt_project(root, new_root, common_files)
    show_warnings(_first_of_each(imported.notes))
    counts = Counter(note.code for note in imported.notes)
    click.echo(
        f"imported {imported.name}: {counts[Code.LEFT_OUT]} left out, "
        f"{counted(counts[Code.IMPORT_DIFFERS], 'difference')}, "
        f"{counted(counts[Code.SETTING_DROPPED], 'setting')} dropped. Next:\n\n"
        f"  cd {shlex.quote(str(new_root))}\n"
        f"  # read {imported.report}, which lists them all"
    )
    if imported.required_variables:
        click.echo(f"  # set {', '.join(imported.required_variables)}, as in .env")
    click.echo(
        "  pz validate\n  pz run --all    # run it here\n  dagster dev     # or in Dagster's UI"
    )


def _first_of_each(notes: list[Problem]) -> Iterator[Problem]:
    """A large project has the same note hundreds of times, which would hide the others."""
    seen: Counter[str] = Counter()
    for note in notes:
        seen[note.message] += 1
        if seen[note.message] <= _MOST_ALIKE:
            yield note
