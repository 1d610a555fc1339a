"""pipelines/configs/*.yml: what is known of a pipeline besides its SQL."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from pz_core.project.model import Model, OptionError, Text, Texts
from pz_core.project.partitions import Partitioning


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
    description: Text | None = None
    redact: bool = Field(default=False, description="Mask it in previews and check samples.")


class Sidecar(Model):
    """The keys of a sidecar."""

    pipeline: Text = Field(description="The stem of the .sql file that this describes.")
    materialization: Literal["table", "view", "ephemeral"] = "table"
    tags: Texts = ()
    checks: tuple[Any, ...] = ()
    columns: tuple[ColumnNote, ...] = ()
    description: Text | None = None
    owners: Annotated[Texts, AfterValidator(_owners)] = ()
    group: Annotated[Text, AfterValidator(_group)] | None = None
    partitions: Partitioning | None = None
