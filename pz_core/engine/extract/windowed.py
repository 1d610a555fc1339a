"""A load of the rows whose `window_column` lies in the run's windows."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC

from pz_core.connectors.api import Bounds, Read, ReadOptions
from pz_core.connectors.values.times import is_moment
from pz_core.engine.extract.load import Extent
from pz_core.engine.extract.reader import SourceReader
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.engine.staging.windows import window_bounds, within
from pz_core.frozen import Frozen
from pz_core.project.partitions import Window


class WindowedLoad(Frozen):
    reader: SourceReader
    column: str
    windows: Sequence[Window]

    def request(self) -> Read[ReadOptions]:
        if self.reader.connector.skips_by_time(self.reader.request()):
            return self.reader.request(self._bounds_for_any_type())
        if not self.reader.connector.abilities.bounded_reads:
            return self.reader.request()
        columns = self.reader.columns_before_reading()
        bounds = window_bounds(columns, self.column, self.windows[0], self.windows[-1])
        # NULL is also what a source makes of a time that it cannot parse.
        return self.reader.request(replace(bounds, includes_null=True))

    def _bounds_for_any_type(self) -> Bounds:
        """A DATE goes by the partitions' zone, and a timestamp by UTC."""
        edges = [self.windows[0].start, self.windows[-1].end]
        if not self.windows[0].is_hour:
            edges += [edge.replace(tzinfo=UTC) for edge in edges]
        return Bounds(column=self.column, lower=min(edges), upper=max(edges), includes_upper=False)

    def narrow(self) -> Extent:
        bounds = keep_windows(self.reader.rows, self.column, self.windows)
        return Extent(description=f"{self.column} from {bounds.lower} to before {bounds.upper}")


def keep_windows(rows: StagedRows, name: str, windows: Sequence[Window]) -> Bounds:
    """Drop the rows whose column `name` lies before the first window or after the last."""
    column = column_named(name, rows.columns)
    if not is_moment(column.type) and not rows.has_value_in(column):
        rows.retype_empty(column, "TIMESTAMP")
    bounds = window_bounds(rows.columns, name, windows[0], windows[-1])
    rows.keep_only(within(bounds))
    return bounds
