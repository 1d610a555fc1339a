"""`pz import dbt`: make a pz project of a dbt project."""

import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pz_core.errors import Problem, bad_argument
from pz_core.operations.unit_testing import check_unit_tests


class Imported(NamedTuple):
    name: str
    notes: list[Problem]
    """What was not carried over, by file and line of the dbt project."""
    report: str
    """The file that keeps the notes."""
    required_variables: list[str]


def import_dbt_project(
    root: Path, new_root: Path, common_files: Callable[[str], Mapping[str, str]]
) -> Imported:
    """Write the new project whole, or not at all. `common_files` is given the project's name."""
    # Imported here, so that no other command pays for them.
    from pz_core.dbt.conversion import convert
    from pz_core.dbt.converting.parts import write_files
    from pz_core.dbt.notes import Notes
    from pz_core.dbt.report import REPORT, report
    from pz_core.dbt.trial import layout_that_compiles

    if new_root.exists() or new_root.is_symlink():
        raise bad_argument(f"{new_root} already exists", "choose a new folder")
    if new_root.resolve().is_relative_to(root.resolve()):
        hint = "choose a folder outside it, since an import leaves the dbt project as it is"
        raise bad_argument(f"{new_root} is inside {root}", hint)
    notes = Notes()
    conversion = convert(root.resolve(), new_root.resolve(), notes)
    layout = layout_that_compiles(conversion, check_unit_tests, notes)
    name, problems = conversion.project.name, notes.in_order()

    draft = new_root.with_name(f".{new_root.name}.{uuid.uuid4().hex}.tmp")
    try:
        write_files({**common_files(name), **layout.files, REPORT: report(problems)}, draft)
        (
            draft / "out"
        ).mkdir()  # The scripts in histories/ write there, and DuckDB makes no folder.
        draft.rename(new_root)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Imported(name, problems, REPORT, sorted(set(layout.required_variables)))
