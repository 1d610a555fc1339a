"""A mirror that keeps the rows of the files that are gone, for `deletes: ignore`.

A file that comes again replaces rows, perhaps newer ones. So it is known by its bytes, and not by
its version, which also changes with its permissions or its place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from pz_core.connectors.api import FILE, Fetched, Refresh, Stage
from pz_core.connectors.files.date_limits import DateLimits
from pz_core.connectors.files.mirrors.ledger import Ledger, stage_gone, versions_of
from pz_core.connectors.files.mirrors.reading import Reader
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.inferences import Inference, Inferences
from pz_core.connectors.values.widths import common_type
from pz_core.errors import counted
from pz_core.frozen import Frozen

_TEXT = Inference("VARCHAR", rule=None, is_open=False)


class KeepingMirror(Frozen, kw_only=True):
    store: Store
    files: Sequence[StoredFile]
    """All that the source has now, within the `limits`."""
    limits: DateLimits | None
    request: Refresh[FileReadOptions]
    reader: Reader

    @property
    def _stage(self) -> Stage:
        return self.reader.stage

    def fetch_changes(self) -> Fetched:
        last = self.request.held or self.request.former
        earlier = Ledger(versions={}, inferences={}, spelling="")
        if last:
            earlier = Ledger.model_validate_json(last.position)
        # A folder that is out of sight for one run must not make all of its files news.
        ledger = self._with_present_files(earlier) if self.files else earlier
        taken_in = self._taken_in(earlier, ledger)
        if self.request.held is None:
            return replace(self._read_all(ledger, taken_in), is_everything=True)

        new = [file for file in self.files if file.key not in taken_in]
        if not new:
            return self._fetched(ledger, [], has_rows=False)
        if self.reader.reads_as_before(new, ledger, comes_first=False):
            fetched = self._fetched(ledger, [file.key for file in new])
        else:
            new = list(self.files)
            fetched = self._read_all(ledger, taken_in)
        self._stage.notify(f"read {counted(len(new), 'file')} of {len(self.files):,}")
        return fetched

    def _with_present_files(self, earlier: Ledger) -> Ledger:
        versions = versions_of(self.store, self.files, self._stage)
        unchanged = earlier.unchanged_among(versions)
        changed = [file for file in self.files if file.key not in unchanged]
        sums = self.store.checksums(changed, self._stage)
        checksums = {key: own for key, own in earlier.checksums.items() if key in unchanged}
        checksums |= {file.key: own for file, own in zip(changed, sums, strict=True)}
        if self.limits:  # The other dates were not looked at, so what is known of them stands.
            for key, version in earlier.versions.items():
                if key not in versions and not self.limits.covers(key):
                    versions[key], checksums[key] = version, earlier.checksums[key]
        path = self.request.read.options.path
        return earlier.model_copy(
            update={"versions": versions, "checksums": checksums, "path": path}
        )

    def _taken_in(self, earlier: Ledger, now: Ledger) -> dict[str, str]:
        """For each file that the mirror has had already, the key that it had then."""
        taken_in = {
            key: key for key, own in now.checksums.items() if earlier.checksums.get(key) == own
        }
        former = self.request.former
        if former and (former.has_moved or earlier.path != now.path):
            taken_in |= _moved(earlier.checksums, now.checksums)
        return taken_in

    def _read_all(self, ledger: Ledger, taken_in: Mapping[str, str]) -> Fetched:
        """Files that are gone cannot be read again, so what they have settled still holds."""
        if not self.files:
            declared = self.request.read.options.staged_columns
            if declared:
                self._stage.create_empty(declared | {FILE: "VARCHAR"})
            return self._fetched(ledger, [], has_rows=bool(declared))

        inferences = Inferences(known=ledger.known)
        self.reader.read(self.files, inferences, self._stage)
        if texts := self._turned_to_text(inferences):
            inferences = Inferences(known=ledger.known | texts)
            self.reader.read(self.files, inferences, self._stage)
        found = {
            name: each
            for name, each in inferences.found.items()
            if not (each.is_open and folded(name) in ledger.known)
        }
        ledger = ledger.model_copy(
            update={"inferences": ledger.inferences | found, "spelling": inferences.spelling}
        )
        keys = [*ledger.versions, *taken_in.values()]
        return replace(self._fetched(ledger, keys), read_again=taken_in)

    def _turned_to_text(self, inferences: Inferences) -> dict[str, Inference]:
        """The columns in which only text holds both the old values and the new."""
        texts = {}
        for name, found in inferences.found.items():
            known = inferences.known.get(folded(name))
            if known is None or known.is_open or found.rule is None:
                continue
            if common_type(self._stage.db, known.type, found.type) == "VARCHAR":
                texts[folded(name)] = _TEXT
        return texts

    def _fetched(self, ledger: Ledger, read: Sequence[str], *, has_rows: bool = True) -> Fetched:
        position, keys = ledger.model_dump_json(), self.request.sync.keys
        if keys:
            return Fetched(position=position, match_by=keys, key_names=keys, has_rows=has_rows)
        if read:
            stage_gone(read, self.request.gone, self._stage)
        return Fetched(position=position, match_by=[FILE], has_rows=has_rows, has_gone=bool(read))


def _moved(earlier: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    """The former key of each file that has kept its name and its bytes in another folder."""
    gone: dict[tuple[str, str], list[str]] = {}
    for key in sorted(earlier.keys() - now.keys()):
        gone.setdefault((PurePosixPath(key).name, earlier[key]), []).append(key)
    moved = {}
    for key in sorted(now.keys() - earlier.keys()):
        if namesakes := gone.get((PurePosixPath(key).name, now[key])):
            moved[key] = namesakes.pop(0)
    return moved
