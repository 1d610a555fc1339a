"""Tables in and out of the user's own Python code, by way of the store.

Only Dagster's IO manager imports this, so that the command line does not pay for it.
"""

from pz_core.operations.handover.keeping import Kept, KeptRows, Returned, keep_python_asset
from pz_core.operations.handover.loading import Wanted, load_node, load_python_asset
from pz_core.operations.handover.session import Session, open_session
from pz_core.store.assets import Partition
from pz_core.store.results import Layout

__all__ = [
    "Kept",
    "KeptRows",
    "Layout",
    "Partition",
    "Returned",
    "Session",
    "Wanted",
    "keep_python_asset",
    "load_node",
    "load_python_asset",
    "open_session",
]
