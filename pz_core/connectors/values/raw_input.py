"""What a reader hands to the loader: a query whose columns do not have their final types yet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import NamedTuple

from pz_core.connectors.values.candidates import Holds
from pz_core.connectors.values.converter import Spelling
from pz_core.connectors.values.inferences import Inferences
from pz_core.frozen import Frozen

JUNK = "__pz_junk"
"""A column that is NULL in a row of data. In any other row it says what that is: "blank row"."""


class Place(NamedTuple):
    """Where a value is written, as far as that is known."""

    file: str | None = None
    line: int | None = None


class RawColumn(Frozen):
    name: str
    type: str = "VARCHAR"
    holds: Holds | None = None
    """What its text may stand for. None if `type` is its real type, and none is to be inferred."""
    wanted: str | None = None
    """The type to convert it to: the declared one, or else the one that its format gives it."""


class Input(Frozen, kw_only=True):
    query: str
    """May be run more than once."""
    columns: Sequence[RawColumn]
    spelling: Spelling = field(default_factory=Spelling)
    files: Sequence[str] = ()
    """How messages name them. If there are several, `query` has the column FILE_NUMBER."""
    has_junk: bool = False
    """`query` has the column JUNK."""
    added: Mapping[str, str] = field(default_factory=dict)
    """Text columns that follow the others, each as SQL over `query`."""
    inferences: Inferences | None = None
    may_be_view: bool = False
    """If no column needs converting, the rows need not be copied."""
    stays_in_files: bool = False
    """`query` reads Parquet files of the run's own, so the rows are not copied even to convert."""
    locate: Callable[[str, str], Place] = lambda column, text: Place()
    """Finds where a column has a value, for an error."""
