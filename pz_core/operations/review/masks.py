"""Keeps redacted values and secrets out of a diff's cells and column names."""

import re
from collections.abc import Iterable, Sequence

from pz_core import sql
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.staging.samples import is_redacted, shortened
from pz_core.frozen import Frozen
from pz_core.secrets import MASK, Scrubber


class Masks(Frozen):
    redaction: Redaction
    scrubber: Scrubber

    def cell(self, column: str, text: str | None) -> str | None:
        if is_redacted(column, self.redaction.names) or self._has_redacted_field(text or ""):
            return MASK
        return shortened(text and self.scrubber.text(text))

    def _has_redacted_field(self, text: str) -> bool:
        """A whole row can be selected as one struct, or as JSON."""
        fields = re.findall(r"""[{,] ?['"]([^'"]+)['"]:""", text)
        return any(is_redacted(name, self.redaction.names) for name in fields)

    def names_made_of_values(
        self, db: sql.Database, names: Sequence[str], relations: Iterable[str]
    ) -> dict[str, str]:
        """A stand-in for each name that a PIVOT has made of a redacted value of these relations."""
        listed = "\n".join(names)
        values = [v for each in relations for v in self.redaction.values_within(listed, db, each)]
        hidden = [name for name in names if any(_is_part_of(value, name) for value in values)]
        return {name: f"{MASK} {number}" for number, name in enumerate(hidden, 1)}


def _is_part_of(value: str, name: str) -> bool:
    """A PIVOT joins values and the names of its aggregates with underscores."""
    return f"_{value}_" in f"_{name}_"
