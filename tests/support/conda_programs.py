"""The test servers that Debian does not package, which come from conda-forge."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pz-dagster"
PREFIX = CACHE / "servers"
"""Outside the checkout, so that every checkout of this user shares one installation."""
