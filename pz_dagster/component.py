"""`load_definitions` from a defs.yaml."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from dagster.components.utils.translation import TranslationFn, TranslationFnResolver
from pydantic import BaseModel

from pz_core import Node
from pz_dagster.definitions import load_definitions
from pz_dagster.specs.steps import Steps
from pz_dagster.specs.translator import PzTranslator


class _ScaffoldOptions(BaseModel):
    project_dir: str = "."


class _Scaffolder(dg.Scaffolder[_ScaffoldOptions]):
    @classmethod
    def get_scaffold_params(cls) -> type[_ScaffoldOptions]:
        return _ScaffoldOptions

    def scaffold(self, request: dg.ScaffoldRequest[_ScaffoldOptions]) -> None:
        relative = os.path.relpath(Path(request.params.project_dir).resolve(), request.target_path)
        dg.scaffold_component(request, {"project_dir": Path(relative).as_posix()})


def _described(text: str, *examples: object) -> dg.Resolver:
    resolver: dg.Resolver = dg.Resolver.default(description=text, examples=list(examples))
    return resolver


@dg.scaffold_with(_Scaffolder)
@dataclass
class PzProjectComponent(dg.Component, dg.Resolvable):
    """A pz project as assets, checks, sensors and schedules.

    ```yaml
    type: pz_dagster.PzProjectComponent
    attributes:
      project_dir: ../../../../shop
      translation:
        group_name: "{{ node.kind | lower }}"
    ```
    """

    project_dir: Annotated[str, _described("The folder of project.yml, relative to this file.")]
    vars: Annotated[dict[str, Any] | None, _described("Overrides the project's vars.")] = None
    select: Annotated[str | None, _described("Loads part of the project.", "+tag:finance")] = None
    exclude: Annotated[str | None, _described("Leaves part of the project out.")] = None
    key_prefix: Annotated[str | None, _described("Goes before every asset key.", "shop")] = None
    preview_rows: Annotated[int | None, _described("Overrides that of project.yml.")] = None
    steps: Annotated[Steps, _described("A step for the project, or each flow or group.")] = (
        "project"
    )
    step_options: Annotated[
        list[dict[str, Any]] | None,
        _described("pool, op_tags and windows_per_run.", [{"select": "tag:big", "pool": "big"}]),
    ] = None
    translation: (
        Annotated[TranslationFn[Node], TranslationFnResolver[Node](lambda node: {"node": node})]
        | None
    ) = None
    target: Annotated[str | None, _described("One of the project's targets.", "dev")] = None

    def get_asset_spec(self, node: Node) -> dg.AssetSpec:
        """As `PzTranslator.get_asset_spec`, for a subclass of this component."""
        spec = PzTranslator().get_asset_spec(node)
        return self.translation(spec, node) if self.translation else spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return load_definitions(
            context.path / self.project_dir,
            vars=self.vars,
            target=self.target,
            select=self.select,
            exclude=self.exclude,
            key_prefix=self.key_prefix or (),
            translator=_ComponentTranslator(self),
            preview_rows=self.preview_rows,
            steps=self.steps,
            step_options=self.step_options or (),
        )


@dataclass
class _ComponentTranslator(PzTranslator):
    component: PzProjectComponent

    def get_asset_spec(self, node: Node) -> dg.AssetSpec:
        return self.component.get_asset_spec(node)
