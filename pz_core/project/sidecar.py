"""pipelines/configs/*.yml: what is known of a pipeline besides its SQL."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, WrapValidator

from pz_core.errors import Code, ProjectError
from pz_core.project.automation import Automation, FreshnessPolicy
from pz_core.project.column_types import WrittenType
from pz_core.project.model import Model, OptionError, Text, Texts, keep_lines
from pz_core.project.partitions import Partitioning
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedMap


def _owners(owners: tuple[str, ...]) -> tuple[str, ...]:
    for owner in owners:
        if not re.fullmatch(r"team:.+|[\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}", owner, re.ASCII):
            raise OptionError(
                f"'{owner}' is neither an email address nor a team", f"write team:{owner}"
            )
    return owners


def _group(group: str) -> str:
    rename = re.sub("[^A-Za-z0-9_]", "_", group) or "default"
    if rename != group:
        raise OptionError(f"'{group}' may hold only letters, digits and _", f"write {rename}")
    return group


class ColumnNote(Model):
    name: Text
    type: WrittenType | None = Field(
        default=None, description="A DuckDB type. The pipeline fails unless the column has it."
    )
    description: Text | None = None
    redact: bool = Field(default=False, description="Mask it in previews and check samples.")


class Sidecar(Model):
    """The keys of a sidecar."""

    pipeline: Text = Field(description="The stem of the .sql file that this describes.")
    materialization: Literal["table", "view", "ephemeral"] = "table"
    tags: Texts = ()
    checks: tuple[Any, ...] = ()
    unit_tests: Annotated[tuple[Any, ...], WrapValidator(keep_lines)] = ()
    """Read only by the commands that need them, since they can be most of a project's YAML."""
    columns: tuple[ColumnNote, ...] = ()
    description: Text | None = None
    owners: Annotated[Texts, AfterValidator(_owners)] = ()
    group: Annotated[Text, AfterValidator(_group)] | None = None
    partitions: Partitioning | None = None
    automation: Automation | None = Field(default=None, description="Overrides project.yml's.")
    freshness: FreshnessPolicy | None = Field(
        default=None, description="When Dagster shows the pipeline and its sinks as overdue."
    )


class SidecarList(Model):
    """A file that describes several pipelines."""

    pipelines: tuple[dict[str, Any], ...] = Field(default=(), description="A sidecar for each.")


def sidecars_in(document: LocatedMap) -> list[LocatedMap]:
    """The file itself, or each entry of its `pipelines`, where `name` says what `pipeline` does."""
    if "pipelines" not in document or "pipeline" in document:
        return [document]
    if beside := document.without("pipelines"):
        key = next(iter(beside))
        message = f"'{key}' stands beside `pipelines`, and so belongs to none of them"
        hint = "move it into the entry of its pipeline"
        raise ProjectError(document.at(key).problem(Code.BAD_CONFIG, message, hint))
    if not isinstance(document["pipelines"] or [], list):
        hint = "begin each entry with `- name: <pipeline>`"
        raise ProjectError(
            document.at("pipelines").problem(Code.BAD_CONFIG, "'pipelines' must be a list", hint)
        )
    validate(SidecarList, document)
    entries: list[LocatedMap] = document["pipelines"] or []
    return [each if "pipeline" in each else each.renamed("name", "pipeline") for each in entries]
