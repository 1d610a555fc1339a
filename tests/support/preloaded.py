"""What the server that forks each killed run loads first, so that the runs need not.

Nothing here may start a thread, which a fork would lose.
"""

import importlib
import pkgutil

import boto3  # noqa: F401 - pz imports these two only as it connects
import google.cloud.storage  # noqa: F401
import pydantic

import pz_core

_UNUSED_OR_THREADED = ("pz_core.__main__", "pz_core.linting", "pz_core.dbt", "pz_core.cli")
_UNUSED_OR_THREADED += ("pz_core.connectors.delta", "pz_core.operations.handover")
_UNUSED_OR_THREADED += ("pz_core.connectors.adbc", "pz_core.connectors.values.arrow_batches")
_UNUSED_OR_THREADED += ("pz_core.connectors.iceberg", "pz_core.connectors.lakehouse")


def _build(model):
    for each in model.__subclasses__():
        if each.__module__.startswith("pz_core"):
            each.model_rebuild()
        _build(each)


for found in pkgutil.walk_packages(pz_core.__path__, "pz_core."):
    if not found.name.startswith(_UNUSED_OR_THREADED):
        importlib.import_module(found.name)
_build(pydantic.BaseModel)
