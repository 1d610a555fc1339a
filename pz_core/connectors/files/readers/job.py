"""One read of some files: what every reader is told besides the files themselves."""

import math
from collections.abc import Sequence

from pz_core.connectors.api import Stage
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.values.converter import Spelling
from pz_core.connectors.values.inferences import Inferences
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, Problem
from pz_core.frozen import Frozen
from pz_core.sql import literal


class Job(Frozen, kw_only=True):
    options: FileReadOptions
    stage: Stage
    columns_only: bool
    in_place: bool
    used_columns: frozenset[str] | None
    ours: bool
    """The project wrote the files, so that no row in them is decoration."""
    file_columns: Sequence[str] = ()
    """Columns to add, each with the key of the row's file."""
    inferences: Inferences | None = None
    most_unpacked_mb: float = math.inf
    """For each compressed file."""

    def added_columns(self, files: Sequence[LocalFile]) -> dict[str, str]:
        """For `Input.added`, given the files in the order in which FILE_NUMBER counts them."""
        if not self.file_columns:
            return {}
        keys = literal([file.key for file in files])
        return dict.fromkeys(self.file_columns, f"{keys}[{FILE_NUMBER} + 1]")

    def spelling(self, *, point_may_group: bool = False) -> Spelling:
        return Spelling(
            decimal_separator=self.options.decimal_separator,
            thousands_separator=self.options.thousands_separator,
            date_format=self.options.date_format,
            timestamp_format=self.options.timestamp_format,
            point_may_group=point_may_group and not self.ours,
        )

    def warn(self, file: LocalFile, message: str, hint: str, line: int | None = None) -> None:
        """Warn that a file may be misread. Of many like files, only the first is named."""
        if all(earlier.message != message for earlier in self.stage.warnings):
            self.stage.warnings.append(
                Problem(code=Code.AMBIGUOUS, message=message, hint=hint, file=file.label, line=line)
            )
