"""Where a connection's file of keys is."""

import os
from pathlib import Path


def key_file_path(project_dir: Path, written: str) -> Path:
    """A `~` that has no home, as in a container, gives a path that is not found."""
    return project_dir / os.path.expanduser(written)  # noqa: PTH111 - Path's raises for that
