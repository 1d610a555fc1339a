"""Show a pz project as Dagster assets, and run it from there."""

from pz_dagster.assets import pz_assets
from pz_dagster.component import PzProjectComponent
from pz_dagster.definitions import load_definitions
from pz_dagster.project import PzProject
from pz_dagster.resource import PzConfig, PzResource
from pz_dagster.translator import PzTranslator

__all__ = [
    "PzConfig",
    "PzProject",
    "PzProjectComponent",
    "PzResource",
    "PzTranslator",
    "load_definitions",
    "pz_assets",
]
