"""Tells users what is wrong or doubtful about the files that a `path` stands for."""

from pz_core.connectors.api import Context
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.selection import Selection
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.table_formats import table_format_of
from pz_core.errors import Code, ConnectorError

_TWO_DIGITS = "{MM}, {dd}, {HH} and {mm} match two digits; write * for that one and each finer one"


def explain_selection(selection: Selection, store: Store, pattern: str, context: Context) -> None:
    """Refuse a read that has no files, and say what was passed over."""
    if "_delta_log" in selection.subfolders:
        raise ConnectorError(
            Code.BAD_OPTION,
            f"{store.label(pattern)} is a Delta table, whose files may hold deleted rows",
            "read it through a connection with `connector: deltalake`",
        )
    _report_what_is_out_of_reach(selection, store, context)
    if selection.unpadded:
        message = f"{store.label(selection.unpadded)} is not read, since its date lacks a zero"
        if not selection.files:
            raise ConnectorError(Code.NOT_FOUND, message, _TWO_DIGITS)
        context.warn(Code.AMBIGUOUS, message, _TWO_DIGITS)
    if not selection.files:
        raise ConnectorError(
            Code.NOT_FOUND,
            f"no file matches {store.label(pattern)}",
            "check `path`: a file, a folder or a glob, relative to the connection's `root`",
        )
    if odd := selection.of_another_kind():
        raise ConnectorError(
            Code.FILES_DISAGREE,
            f"the files in {store.label(pattern)} differ in their extension, "
            "so one may be a backup, or unfinished",
            f"say which to read, by a `path` such as '{pattern.rstrip('/')}/**/*.EXTENSION'",
            file=store.label(odd.key),
        )
    if selection.leftovers:
        skipped = store.label(selection.leftovers[0].key)
        if len(selection.leftovers) > 1:
            skipped += f" and {len(selection.leftovers) - 1:,} more"
        context.notify(f"skipped what another program left behind: {skipped}")
    if twin := selection.unpacked_twin():
        message = f"{store.label(twin.key)} is read, and so is a compressed file of its name"
        context.warn(
            Code.AMBIGUOUS, message, "if they hold the same rows, remove one or narrow `path`"
        )
    if log := selection.sign_of_uncommitted_parts():
        message = f"{store.label(log.key)} shows that some files may not have been committed"
        hint = "remove the parts of any failed job; a `path` that ends in their extension is quiet"
        context.warn(Code.AMBIGUOUS, message, hint)
    if selection.subfolders:
        context.warn(
            Code.AMBIGUOUS,
            f"the folder '{selection.subfolders[0]}' within {store.label(pattern)} is not read",
            "end `path` with /** to read every folder, or with /* to read none",
        )


def require_every_date(selection: Selection, store: Store, path: DatedPath) -> None:
    """For a read with bounds. Its position or its window would pass the missed rows for good."""
    if selection.unpadded:
        message = f"{store.label(selection.unpadded)} would be missed, since its date lacks a zero"
        raise ConnectorError(Code.BAD_CURSOR, message, _TWO_DIGITS)
    if closed := min(filter(path.is_named_by_date, _out_of_reach(selection, store)), default=None):
        message = f"{store.label(closed)} cannot be opened, so its date would be missed"
        hint = "check its permissions or where it links to"
        raise ConnectorError(Code.ACCESS_DENIED, message, hint)


def _out_of_reach(selection: Selection, store: Store) -> list[str]:
    return [key for each in selection.searched for key in store.out_of_reach(each)]


def _report_what_is_out_of_reach(selection: Selection, store: Store, context: Context) -> None:
    """Warn of what cannot be opened, or refuse the read if nothing else matches.

    It is no error beside files that can be read, since a glob may well pass a private folder.
    """
    closed = min(_out_of_reach(selection, store), default=None)
    if closed is None:
        return
    message = f"{store.label(closed)} cannot be opened, so any rows in it are left out"
    hint = "check its permissions or where it links to, or narrow `path`"
    if not selection.files:
        raise ConnectorError(Code.ACCESS_DENIED, message, hint)
    context.warn(Code.AMBIGUOUS, message, hint)


def warn_of_table_log(store: Store, file: StoredFile, context: Context) -> None:
    """Warn if the file belongs to a table with a log.

    It is no error, since the files of a table that was only ever added to are right.
    """
    if kind := table_format_of(store, file):
        message = f"{store.label(file.key)} is part of a table in {kind}'s format"
        hint = "read an export of the table"
        if kind == "Delta":
            hint = "read it through a connection with `connector: deltalake`"
        elif kind == "Iceberg":
            hint = "read it through a connection with `connector: iceberg`"
        context.warn(Code.AMBIGUOUS, f"{message}, whose files may hold deleted rows", hint)
