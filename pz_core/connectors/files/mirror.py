"""Finds the changes among files by a ledger of their versions, and parses only those that changed.

The values of all files together decide a column's type. So new files are read by the rules that the
earlier ones have settled, and where those might no longer be the outcome, all are read again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel

from pz_core import sql
from pz_core.connectors.api import FILE, Fetched, LoadInFull, Refresh, Stage
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.inferences import Inference, Inferences
from pz_core.connectors.values.widths import is_within
from pz_core.errors import Code, ConnectorError, counted

ReadFiles = Callable[[Sequence[StoredFile], Inferences, Stage], None]

_UNSETTLED = ""
"""The version of a file that could change again unseen, and so is read again."""
_ABOUT_VALUES = (Code.INEXACT, Code.AMBIGUOUS, Code.MISSING_COLUMN, Code.FILES_DISAGREE)


class Ledger(BaseModel, defer_build=True):
    versions: dict[str, str]
    """By each file's key."""
    inferences: dict[str, Inference]
    spelling: str
    witnesses: list[str] | None = None
    """Files that lead to these inferences by themselves. None for all of them."""


@dataclass(frozen=True, kw_only=True)
class FileMirror:
    store: Store
    files: Sequence[StoredFile]
    """All that the source has now."""
    request: Refresh[FileReadOptions]
    stage: Stage
    read: ReadFiles

    def fetch_changes(self) -> Fetched:
        versions = self._versions()
        if self.request.held is None:
            inferences = Inferences()
            self.read(self.files, inferences, self.stage)
            ledger = Ledger(
                versions=versions, inferences=inferences.found, spelling=inferences.spelling
            )
            fetched = self._fetched(ledger, list(versions))
            return replace(fetched, is_everything=True, read_again=self._taken_in(versions))

        earlier = Ledger.model_validate_json(self.request.held.position)
        unchanged = {
            key for key, now in versions.items() if now and earlier.versions.get(key) == now
        }
        new = [file for file in self.files if file.key not in unchanged]
        lost = [key for key in earlier.versions if key not in unchanged]
        ledger = earlier.model_copy(update={"versions": versions})
        if self.request.sync.keeps_deleted:
            return self._added(ledger, new)
        if not new and not lost:
            return replace(self._fetched(ledger, []), has_rows=False)

        comes_first = bool(new) and new[0] == self.files[0]
        if new and not self._reads_as_before(new, ledger, comes_first=comes_first):
            raise LoadInFull("a file has other columns or types than those before it")
        if lost and not unchanged.issuperset(earlier.witnesses or earlier.versions):
            kept = [file for file in self.files if file.key in unchanged]
            ledger = ledger.model_copy(update={"witnesses": self._witnesses(ledger, new, kept)})
        removed = len(earlier.versions.keys() - versions.keys())
        self.stage.notify(f"read {counted(len(new), 'file')} of {len(self.files):,}")
        if removed:
            self.stage.notify(f"removed the rows of {counted(removed, 'file')} that went")
        is_out_of_order = bool(new and unchanged) and new[0].key < max(unchanged)
        return replace(
            self._fetched(ledger, lost), has_rows=bool(new), is_out_of_order=is_out_of_order
        )

    def _versions(self) -> dict[str, str]:
        store = self.store
        exact = store.exact_version(self.files, self.stage)
        if exact is None:
            exact = {}
            for file in self.files:
                exact |= store.exact_version([file], self.stage) or {}
        return {file.key: exact.get(store.address(file.key), _UNSETTLED) for file in self.files}

    def _taken_in(self, versions: Mapping[str, str]) -> list[str]:
        """The files that the mirror has had already. A move gives each of them a new version."""
        former = self.request.former
        if former is None:
            return []
        known = Ledger.model_validate_json(former.position).versions
        return [
            key
            for key, version in versions.items()
            if key in known and (former.has_moved or (version and known[key] == version))
        ]

    def _added(self, ledger: Ledger, new: Sequence[StoredFile]) -> Fetched:
        """Files that are gone cannot be read again, so the mirror widens their columns itself."""
        if not new:
            return replace(self._fetched(ledger, []), has_rows=False)
        read_again = []
        if not self._reads_as_before(new, ledger, comes_first=False):
            read_again = sorted(ledger.versions.keys() - {file.key for file in new})
            new = self.files
            inferences = Inferences(known=_by_folded_name(ledger.inferences))
            self.read(new, inferences, self.stage)
            found = {
                "inferences": ledger.inferences | inferences.found,
                "spelling": inferences.spelling,
            }
            ledger = ledger.model_copy(update=found)
        self.stage.notify(f"read {counted(len(new), 'file')} of {len(self.files):,}")
        return replace(self._fetched(ledger, [file.key for file in new]), read_again=read_again)

    def _fetched(self, ledger: Ledger, gone: Sequence[str]) -> Fetched:
        sync, versions = self.request.sync, ledger.versions
        fetched = Fetched(position=ledger.model_dump_json(), match_by=[FILE], has_gone=bool(gone))
        if sync.keeps_deleted and sync.keys:
            return replace(fetched, match_by=sync.keys, key_names=sync.keys, has_gone=False)
        if gone:
            keys = f"SELECT unnest({sql.literal(gone)}) AS {FILE}"
            self.stage.db.execute(f"CREATE TABLE {self.request.gone} AS {keys}")
        if _UNSETTLED in versions.values() or sync.keeps_deleted:
            return fetched
        exact = {self.store.address(key): version for key, version in versions.items()}
        return replace(fetched, exact_version=exact)

    def _reads_as_before(
        self, files: Sequence[StoredFile], ledger: Ledger, *, comes_first: bool
    ) -> bool:
        """Stage them, if a read of all files would give the same columns with them as without."""
        inferences = Inferences(known=_by_folded_name(ledger.inferences))
        stage = replace(self.stage, notices=[], warnings=[])
        if not self._reads(files, inferences, stage) or inferences.spelling != ledger.spelling:
            return False
        staged = {column.name for column in sql.columns_of(stage.db, stage.relation)}
        found = {name: each for name, each in inferences.found.items() if name in staged}
        if comes_first and list(inferences.found) != list(ledger.inferences):
            return False  # The first file decides the order and the spelling of the names.
        if not found or not all(
            self._agrees(name, found[name], ledger.inferences) for name in found
        ):
            return False
        for notice in stage.notices:
            self.stage.notify(notice)
        self.stage.warnings += stage.warnings
        return True

    def _agrees(self, name: str, found: Inference, known: Mapping[str, Inference]) -> bool:
        # Where `p` and `P` are two columns, one of them is known as `p_2`.
        has_namesake = any(folded(other).startswith(f"{folded(name)}_2") for other in known)
        before = known.get(name) if has_namesake else _by_folded_name(known).get(folded(name))
        if before is None:
            return False
        is_alike = (found.rule, found.is_open) == (before.rule, before.is_open)
        if is_alike and is_within(self.stage.db, found.type, before.type):
            return True
        if found.rule is None and not found.is_open:  # Its file says its type, values or none.
            return False
        values = f"FROM {self.stage.relation} WHERE {sql.identifier(name)} IS NOT NULL"
        return not sql.fetch_value(self.stage.db, f"SELECT EXISTS ({values})")

    def _witnesses(
        self, ledger: Ledger, new: Sequence[StoredFile], kept: Sequence[StoredFile]
    ) -> list[str]:
        """Rows have gone, and may have been all that ruled out a narrower type."""
        candidates = [new] if new else []
        candidates += [[file] for file in dict.fromkeys([*kept[-1:], *kept[:1]])]
        for files in candidates:
            inferences = Inferences()
            with replace(self.stage, notices=[], warnings=[]).aside() as aside:
                was_read = self._reads(files, inferences, aside)
            is_same = list(inferences.found.items()) == list(ledger.inferences.items())
            if was_read and is_same and inferences.spelling == ledger.spelling:
                return [file.key for file in files]
        raise LoadInFull("the types of its columns may have rested on rows that are gone")

    def _reads(self, files: Sequence[StoredFile], inferences: Inferences, stage: Stage) -> bool:
        """False for an error that the other files' values might settle."""
        try:
            self.read(files, inferences, stage)
        except ConnectorError as error:
            if error.problems[0].code not in _ABOUT_VALUES or error.transient:
                raise
            return False
        return True


def _by_folded_name(inferences: Mapping[str, Inference]) -> dict[str, Inference]:
    return {folded(name): each for name, each in inferences.items()}
