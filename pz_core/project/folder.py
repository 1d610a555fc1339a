"""Finds and reads the files in a project's folder, and goes on past each that cannot be read."""

import os
from pathlib import Path

from pz_core.errors import Code, Location, Problem, collecting
from pz_core.project.text import read_text


class Folder:
    def __init__(self, root: Path, problems: list[Problem]) -> None:
        self.root = root
        self.problems = problems
        self.texts: dict[str, str | None] = {}
        """Each file that has been read, with None for one that could not be."""

    def text(self, file: str) -> str | None:
        self.texts[file] = None
        with collecting(self.problems):
            self.texts[file] = read_text(self.root, file)
        return self.texts[file]

    def read_all(self, folder: str, *suffixes: str) -> dict[str, str | None]:
        return {file: self.text(file) for file in self.find(folder, *suffixes)}

    def find(self, folder: str, *suffixes: str) -> list[str]:
        found = []
        walk = os.walk(self.root / folder, followlinks=True, onerror=self._report_closed_folder)
        for parent, folders, names in walk:
            # Hidden names are editors' locks and backups.
            folders[:] = [name for name in folders if not name.startswith(".")]
            prefix = Path(parent).relative_to(self.root).as_posix()
            self._report_broken_links(prefix, names)
            found += [
                f"{prefix}/{name}"
                for name in names
                if name.lower().endswith(suffixes) and not name.startswith(".")
            ]
        return sorted(found)

    def _report_closed_folder(self, error: OSError) -> None:
        """Report a folder that cannot be opened, or a green run would lack its pipelines."""
        if isinstance(error, PermissionError):
            folder = Location(Path(error.filename).relative_to(self.root).as_posix())
            message = f"cannot read this folder: {error.strerror}"
            hint = "check its permissions"
            self.problems.append(folder.problem(Code.UNREADABLE_FILE, message, hint))

    def _report_broken_links(self, folder: str, names: list[str]) -> None:
        """Report each broken link that has no extension, since it most likely led to a folder."""
        for name in names:
            if "." not in name and not (self.root / folder / name).exists():
                message = "this link leads nowhere"
                hint = "mend it, or remove it"
                link = Location(f"{folder}/{name}")
                self.problems.append(link.problem(Code.UNREADABLE_FILE, message, hint))
