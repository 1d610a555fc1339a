"""What a mirror knows of its files."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from pz_core import sql
from pz_core.connectors.api import FILE, Stage
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.inferences import Inference

UNSETTLED = ""
"""The version of a file that could change again unseen, and so is read again."""


class Ledger(BaseModel, defer_build=True):
    versions: dict[str, str]
    """By each file's key."""
    inferences: dict[str, Inference]
    spelling: str
    witnesses: list[str] | None = None
    """Files that lead to these inferences by themselves. None for all of them."""
    checksums: dict[str, str] = {}
    """By each file's key. This and `path` are kept only under `deletes: ignore`."""
    path: str | None = None

    @property
    def known(self) -> dict[str, Inference]:
        """By folded name."""
        return {folded(name): each for name, each in self.inferences.items()}

    def unchanged_among(self, versions: Mapping[str, str]) -> set[str]:
        settled = {key: version for key, version in versions.items() if version != UNSETTLED}
        return {key for key, version in settled.items() if self.versions.get(key) == version}


def versions_of(store: Store, files: Sequence[StoredFile], stage: Stage) -> dict[str, str]:
    exact = store.exact_version(files, stage)
    if exact is None:
        exact = {}
        for file in files:
            exact |= store.exact_version([file], stage) or {}
    return {file.key: exact.get(store.address(file.key), UNSETTLED) for file in files}


def stage_gone(keys: Sequence[str], relation: str, stage: Stage) -> None:
    """Name the files whose earlier rows are to go."""
    listed = f"unnest({sql.literal(list(keys))}::VARCHAR[])"
    stage.db.execute(f"CREATE TABLE {relation} AS SELECT {listed} AS {FILE}")
