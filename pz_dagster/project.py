"""A project, compiled for Dagster."""

import os
from collections.abc import Mapping
from typing import Any

from pz_core import compile_project
from pz_dagster.mapping import AssetMapping
from pz_dagster.translator import PzTranslator


class PzProject:
    """Compiles the project in `project_dir`. Raises `pz_core.ProjectError` if it is broken."""

    def __init__(
        self,
        project_dir: str | os.PathLike[str],
        *,
        vars: Mapping[str, Any] | None = None,
        translator: PzTranslator | None = None,
    ) -> None:
        self._mapping = AssetMapping(
            compile_project(project_dir, vars), translator or PzTranslator()
        )


def mapping_of(project: PzProject) -> AssetMapping:
    return project._mapping
