"""Reads some files as a read of all would.

The values of all files together decide a column's type. So new files are read by the rules that the
earlier ones have settled, and where those might no longer be the outcome, all are read again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import LoadInFull, Stage
from pz_core.connectors.files.mirrors.ledger import Ledger
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.inferences import Inference, Inferences
from pz_core.connectors.values.widths import is_within
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_ABOUT_VALUES = (Code.INEXACT, Code.AMBIGUOUS, Code.MISSING_COLUMN, Code.FILES_DISAGREE)


class Reader(Frozen):
    read: Callable[[Sequence[StoredFile], Inferences, Stage], None]
    stage: Stage

    def reads_as_before(
        self, files: Sequence[StoredFile], ledger: Ledger, *, comes_first: bool
    ) -> bool:
        """Stage them, if a read of all files would give the same columns with them as without."""
        inferences = Inferences(known=ledger.known)
        stage = replace(self.stage, notices=[], warnings=[])
        if not self._reads(files, inferences, stage) or inferences.spelling != ledger.spelling:
            return False
        staged = {column.name for column in sql.columns_of(stage.db, stage.relation)}
        found = {name: each for name, each in inferences.found.items() if name in staged}
        if comes_first and list(inferences.found) != list(ledger.inferences):
            return False  # The first file decides the order and the spelling of the names.
        if not found or not all(self._agrees(name, found[name], ledger) for name in found):
            return False
        for notice in stage.notices:
            self.stage.notify(notice)
        self.stage.warnings += stage.warnings
        return True

    def _agrees(self, name: str, found: Inference, ledger: Ledger) -> bool:
        known = ledger.inferences
        # Where `p` and `P` are two columns, one of them is known as `p_2`.
        has_namesake = any(folded(other).startswith(f"{folded(name)}_2") for other in known)
        before = known.get(name) if has_namesake else ledger.known.get(folded(name))
        if before is None:
            return False
        is_alike = (found.rule, found.is_open) == (before.rule, before.is_open)
        if is_alike and is_within(self.stage.db, found.type, before.type):
            return True
        if found.rule is None and not found.is_open:  # Its file says its type, values or none.
            return False
        values = f"FROM {self.stage.relation} WHERE {sql.identifier(name)} IS NOT NULL"
        return not sql.fetch_value(self.stage.db, f"SELECT EXISTS ({values})")

    def witnesses(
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
