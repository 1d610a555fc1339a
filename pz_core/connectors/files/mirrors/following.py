"""A mirror that has the rows of just the files that are there."""

from collections.abc import Sequence
from dataclasses import replace

from pz_core.connectors.api import FILE, Fetched, LoadInFull, Refresh
from pz_core.connectors.files.mirrors.ledger import UNSETTLED, Ledger, stage_gone, versions_of
from pz_core.connectors.files.mirrors.reading import Reader
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.values.inferences import Inferences
from pz_core.errors import counted
from pz_core.frozen import Frozen


class FollowingMirror(Frozen, kw_only=True):
    store: Store
    files: Sequence[StoredFile]
    """All that the source has now."""
    request: Refresh[FileReadOptions]
    reader: Reader

    def fetch_changes(self) -> Fetched:
        reader, stage = self.reader, self.reader.stage
        versions = versions_of(self.store, self.files, stage)
        if self.request.held is None:
            inferences = Inferences()
            reader.read(self.files, inferences, stage)
            ledger = Ledger(
                versions=versions, inferences=inferences.found, spelling=inferences.spelling
            )
            return replace(self._fetched(ledger, []), is_everything=True)

        earlier = Ledger.model_validate_json(self.request.held.position)
        unchanged = earlier.unchanged_among(versions)
        new = [file for file in self.files if file.key not in unchanged]
        lost = [key for key in earlier.versions if key not in unchanged]
        ledger = earlier.model_copy(update={"versions": versions})
        if not new and not lost:
            return replace(self._fetched(ledger, []), has_rows=False)

        comes_first = bool(new) and new[0] == self.files[0]
        if new and not reader.reads_as_before(new, ledger, comes_first=comes_first):
            raise LoadInFull("a file does not fit the columns and types of those before it")
        if lost and not unchanged.issuperset(earlier.witnesses or earlier.versions):
            kept = [file for file in self.files if file.key in unchanged]
            ledger = ledger.model_copy(update={"witnesses": reader.witnesses(ledger, new, kept)})
        removed = len(earlier.versions.keys() - versions.keys())
        stage.notify(f"read {counted(len(new), 'file')} of {len(self.files):,}")
        if removed:
            stage.notify(f"removed the rows of {counted(removed, 'file')} that went")
        is_out_of_order = bool(new and unchanged) and new[0].key < max(unchanged)
        return replace(
            self._fetched(ledger, lost), has_rows=bool(new), is_out_of_order=is_out_of_order
        )

    def _fetched(self, ledger: Ledger, gone: Sequence[str]) -> Fetched:
        fetched = Fetched(position=ledger.model_dump_json(), match_by=[FILE], has_gone=bool(gone))
        if gone:
            stage_gone(gone, self.request.gone, self.reader.stage)
        if UNSETTLED in ledger.versions.values():
            return fetched
        exact = {self.store.address(key): version for key, version in ledger.versions.items()}
        return replace(fetched, exact_version=exact)
