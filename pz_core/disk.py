"""Changes to local files that a crash cannot leave half done."""

import os
import uuid
from pathlib import Path


def publish(temporary: Path, target: Path) -> None:
    """Put a finished file in the place of `target`, durably and in one step."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    temporary.replace(target)
    if os.name == "posix":  # Windows cannot open a folder, and does not need to.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_text_atomically(target: Path, text: str) -> None:
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_text(text, encoding="utf-8")
        publish(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
