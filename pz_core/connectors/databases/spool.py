"""Gets rows from a Python driver into DuckDB in batches, with every value as text."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pz_core.connectors.stage import Stage
from pz_core.sql import glob_literal

BATCH_ROWS = 2000


def spooled(batches: Iterable[Sequence[Sequence[Any]]], stage: Stage) -> str:
    """A subquery whose column `cells` lists each row's values. Bytes are given in hex."""
    file, longest = stage.scratch_file(), 2**20
    with file.open("w", encoding="ascii") as spool:
        for batch in batches:
            stage.raise_if_cancelled()
            longest = max(longest, spool.write(json.dumps(batch, default=bytes.hex) + "\n") + 1)
    how = f"format = 'newline_delimited', maximum_object_size = {longest}"
    scan = f"read_json_objects({glob_literal([file])}, {how}, hive_partitioning = false)"
    return f"(SELECT unnest(json::VARCHAR[][]) AS cells FROM {scan})"
