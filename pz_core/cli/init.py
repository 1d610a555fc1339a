"""`pz init`."""

import re
import shlex
from pathlib import Path

import click

from pz_core.errors import bad_argument
from pz_core.operations import editor_schemas

_TEMPLATES = Path(__file__).with_name("templates")
_FIRST_STEPS = {
    "starter": [],
    "daily": [],
    "postgres": ["# fill in .env, and run sample_orders.sql on that server"],
}


@click.command()
@click.argument("name", type=click.Path(path_type=Path))
@click.option(
    "--template",
    type=click.Choice(list(_FIRST_STEPS)),
    default="starter",
    help="daily is partitioned by day, and postgres mirrors a table.",
)
def init(name: Path, template: str) -> None:
    """Start a small project in the folder NAME."""
    project_name = re.sub("[^A-Za-z0-9_]+", "_", name.resolve().name) or "project"
    texts = common_files(project_name) | _template_files(template, project_name)
    files = {name / file: text for file, text in texts.items()}
    if (name / ".gitignore").exists():
        del files[name / ".gitignore"]
    lint_config = _sqlfluff_config(name)
    if lint_config:
        del files[name / ".sqlfluff"]
    taken = name if name.is_file() else next(filter(Path.exists, files), None)
    if taken:
        hint = "choose a new folder; pz init replaces nothing"
        raise bad_argument(f"{taken} already exists", hint)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    if lint_config:
        click.echo(f"kept {lint_config}. To lint pipelines, give it the settings of this file:")
        click.echo(f"  {_TEMPLATES / 'common/dot.sqlfluff'}")
    click.echo(f"created {project_name}. Next:\n\n  cd {shlex.quote(str(name))}")
    for step in _FIRST_STEPS[template]:
        click.echo(f"  {step}")
    click.echo("  pz run --all    # run it here\n  dagster dev     # or in Dagster's UI")


def _sqlfluff_config(folder: Path) -> Path | None:
    """The file that already configures sqlfluff there. A second one would override it in part."""
    if (folder / ".sqlfluff").exists():
        return folder / ".sqlfluff"
    for name in ("pyproject.toml", "setup.cfg", "tox.ini", "pep8.ini"):
        file = folder / name
        if file.is_file() and re.search(rb"^\[(tool\.)?sqlfluff\b", file.read_bytes(), re.M):
            return file
    return None


def common_files(project_name: str) -> dict[str, str]:
    """What every new project has, by its path in that."""
    schemas = {f"schemas/{file}": text for file, text in editor_schemas().items()}
    return _template_files("common", project_name) | schemas


def _template_files(layer: str, project_name: str) -> dict[str, str]:
    files = {}
    for file in sorted((_TEMPLATES / layer).rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            path = _real_name(file.relative_to(_TEMPLATES / layer)).as_posix()
            files[path] = file.read_text(encoding="utf-8").replace("__name__", project_name)
    return files


def _real_name(template: Path) -> Path:
    """The name that a template's file gets in a project.

    Packaging tools would obey a real .gitignore, and byte-compile a real module.
    """
    return template.with_name(template.name.removesuffix(".in").replace("dot.", "."))
