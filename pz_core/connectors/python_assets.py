"""`connector: dagster`: the user's own assets, which the `pz_io` IO manager puts in the store.

The engine takes their rows from there, so this only says which options such a source has.
"""

import re
from typing import Self

from pydantic import Field, ValidationInfo, model_validator

from pz_core.connectors.api import (
    Abilities,
    ConnectionOptions,
    Connector,
    ReadOptions,
    WriteOptions,
)
from pz_core.project.connections import ASSET_KEY
from pz_core.project.model import OptionError


class AssetReadOptions(ReadOptions):
    allow_missing_partitions: bool = Field(
        default=False, description="Read those that are stored, though others are not."
    )

    @model_validator(mode="after")
    def _suit_an_asset(self, info: ValidationInfo) -> Self:
        entity = (info.context or {}).get("entity")
        if entity and not re.fullmatch(ASSET_KEY, entity):
            raise OptionError(f"'{entity}' is not an asset key", "write it as in ml/churn_score")
        if self.window_column:
            message = "a reader is given the asset's partitions for its window anyway"
            hint = "remove window_column, and if the asset has no partitions, filter in the SQL"
            raise OptionError(message, hint, key="window_column")
        for key in ("sync", "retry"):
            if getattr(self, key):
                message = f"{key} has no effect, since an asset's rows are in the store already"
                raise OptionError(message, "remove it", key=key)
        return self


class PythonAssets(Connector[ConnectionOptions, AssetReadOptions, WriteOptions]):
    abilities = Abilities()
    read_options = AssetReadOptions
