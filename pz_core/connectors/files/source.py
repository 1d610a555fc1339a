"""What one read of files stands for: its own `path`, or else what the project's sink writes."""

import glob
from dataclasses import replace
from functools import cached_property

from pz_core.connectors.api import Context, Read
from pz_core.connectors.files.dataset import Dataset
from pz_core.connectors.files.date_limits import DateLimits
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.file_names import dated_pattern, written_pattern
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.selection import Selection, select_dated_files, select_files
from pz_core.connectors.files.selection_report import explain_selection, require_every_date
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.values.columns import folded
from pz_core.frozen import Frozen


class Source(Frozen):
    request: Read[FileReadOptions]

    @property
    def written(self) -> FileWriteOptions | None:
        """The project's write of the entity, which a read with no `path` follows to its files."""
        request = self.request
        if request.options.path is None and isinstance(request.written, FileWriteOptions):
            return request.written
        return None

    @property
    def pattern(self) -> str:
        """A file, a folder or a glob. A calendar token is a glob for its digits."""
        if self.written:
            return written_pattern(self.request.entity, self.written)
        if self.dated:
            return self.dated.with_each_digit_as()
        options = self.request.options
        return options.path or f"{self.request.entity}.{options.file_format}"

    @cached_property
    def dated(self) -> DatedPath | None:
        if self.written:
            return dated_pattern(self.request.entity, self.written)
        return DatedPath.of(self.request.options.path)

    @cached_property
    def limits(self) -> DateLimits | None:
        """None where the path's dates are not taken to follow the bounds' column."""
        bounds = self.request.bounds
        if self.dated is None or bounds is None:
            return None
        if self.written and folded(self.written.partition_by[0]) != folded(bounds.column):
            return None
        return DateLimits(self.dated, bounds)

    @property
    def is_limited(self) -> bool:
        return self.limits is not None and self.limits.leaves_out_any

    def files(self, store: Store) -> list[StoredFile]:
        return self._or_nearest(self._select(store), store).files

    def files_to_read(self, store: Store, context: Context) -> list[StoredFile]:
        """Raises if there are none, and warns of what is passed over."""
        selection = self._select(store)
        if self.limits:
            require_every_date(selection, store, self.limits.path)
        selection = self._or_nearest(selection, store)
        explain_selection(
            selection, store, self.dated.text if self.dated else self.pattern, context
        )
        bounds = self.request.bounds
        if self.is_limited:
            return selection.files
        if self.dated and bounds and (bounds.lower, bounds.upper) != (None, None):
            context.notify(f"read every date, since the path's do not follow '{bounds.column}'")
        if self.written:
            Dataset(store, self.request.entity, self.written).warn_of_unread(context)
        return selection.files

    def _select(self, store: Store) -> Selection:
        if self.dated is None:
            return select_files(store, self.pattern)
        return self._select_dates(store, self.limits if self.is_limited else None)

    def _select_dates(self, store: Store, limits: DateLimits | None) -> Selection:
        assert self.dated is not None
        may_be_folders = not self.written and not glob.has_magic(self.dated.text)
        return select_dated_files(store, self.dated, limits, may_be_folders=may_be_folders)

    def _or_nearest(self, selection: Selection, store: Store) -> Selection:
        """The nearest file gives the columns, and shows whether rows lie near their dates."""
        limits = self.limits
        if selection.files or limits is None or not limits.leaves_out_any:
            return selection
        whole = self._select_dates(store, None)
        by_date = sorted(whole.files, key=lambda file: limits.path.digits_of(file.key) or "")
        earlier = [file for file in by_date if not limits.is_after(file.key)]
        return replace(whole, files=earlier[-1:] or by_date[:1])
