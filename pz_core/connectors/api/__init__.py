"""All that the engine and a connector know of each other. Start with protocol.py."""

from pz_core.connectors.api.backoff import TryLater, with_retries
from pz_core.connectors.api.bounds import Bounds, Value
from pz_core.connectors.api.changes import RowChanges, Written
from pz_core.connectors.api.expectations import warn_of_missing_table, warn_of_rows_already_there
from pz_core.connectors.api.fingerprints import ABSENT, ExactVersion, digest
from pz_core.connectors.api.identity import Identity, with_one_loopback
from pz_core.connectors.api.meter import Meter, Reading
from pz_core.connectors.api.mirrors import (
    FILE,
    HIDDEN,
    Capture,
    Capturing,
    Fetched,
    Former,
    Held,
    LoadInFull,
    Refresh,
    SlotStatus,
    slot_name,
)
from pz_core.connectors.api.options import (
    ConnectionOptions,
    DeclaredColumn,
    OnDelete,
    RateLimit,
    ReadOptions,
    Retry,
    WriteOptions,
    secrets_in,
    strategy_of,
    types_alone,
)
from pz_core.connectors.api.protocol import Abilities, AnyConnector, C, Connector
from pz_core.connectors.api.requests import (
    Descriptions,
    Differences,
    Expectation,
    Increment,
    LastWrite,
    R,
    Read,
    Write,
)
from pz_core.connectors.api.stage import Cancelled, Context, Stage
from pz_core.connectors.api.strategies import (
    APPEND,
    MERGE,
    REPLACE,
    SCD2,
    STRATEGIES,
    Strategy,
    strategy_names,
)
from pz_core.connectors.api.survey import Survey
from pz_core.connectors.api.sync import Sync, parse_cursor_value
from pz_core.project.column_types import TypeName, canonical_type

__all__ = [
    "ABSENT",
    "APPEND",
    "FILE",
    "HIDDEN",
    "MERGE",
    "REPLACE",
    "SCD2",
    "STRATEGIES",
    "Abilities",
    "AnyConnector",
    "Bounds",
    "C",
    "Cancelled",
    "Capture",
    "Capturing",
    "ConnectionOptions",
    "Connector",
    "Context",
    "DeclaredColumn",
    "Descriptions",
    "Differences",
    "ExactVersion",
    "Expectation",
    "Fetched",
    "Former",
    "Held",
    "Identity",
    "Increment",
    "LastWrite",
    "LoadInFull",
    "Meter",
    "OnDelete",
    "R",
    "RateLimit",
    "Read",
    "ReadOptions",
    "Reading",
    "Refresh",
    "Retry",
    "RowChanges",
    "SlotStatus",
    "Stage",
    "Strategy",
    "Survey",
    "Sync",
    "TryLater",
    "TypeName",
    "Value",
    "Write",
    "WriteOptions",
    "Written",
    "canonical_type",
    "digest",
    "parse_cursor_value",
    "secrets_in",
    "slot_name",
    "strategy_names",
    "strategy_of",
    "types_alone",
    "warn_of_missing_table",
    "warn_of_rows_already_there",
    "with_one_loopback",
    "with_retries",
]
