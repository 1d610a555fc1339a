"""Show a pz project as Dagster assets, and run it from there."""

from pz_dagster.assets import pz_assets
from pz_dagster.component import PzProjectComponent
from pz_dagster.definitions import load_definitions
from pz_dagster.project import PzProject
from pz_dagster.resource import PzResource
from pz_dagster.runs.config import PzConfig
from pz_dagster.specs.translator import PzTranslator

__all__ = [
    "PzConfig",
    "PzProject",
    "PzProjectComponent",
    "PzResource",
    "PzTranslator",
    "load_definitions",
    "pz_assets",
]
