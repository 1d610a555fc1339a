"""What a connector finds at a sink's destination, before any row is read for it."""

from pz_core.frozen import Frozen


class Survey(Frozen, kw_only=True):
    is_table: bool
    """Rows stay in a table. Files may be collected from a folder, so their absence says little."""
    exists: bool
    is_empty: bool = False
    """It is a table that surely has no row."""
    tokens: frozenset[str] = frozenset()
    """Those of the deliveries that were asked about, and that it holds."""
