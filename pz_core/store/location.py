"""Opens the store that project.yml asks for."""

import posixpath
import threading
from pathlib import Path

from pz_core.connectors.registry import build_connector
from pz_core.errors import Code, Problem, ProjectError
from pz_core.project.loader import Project
from pz_core.project.settings import StoreSettings
from pz_core.store.local import LocalShelf
from pz_core.store.names import FORMAT
from pz_core.store.patience import Patience
from pz_core.store.shelf import Shelf
from pz_core.store.store import Store


def open_store(
    project: Project, *, borrows: bool = True, stopping: threading.Event | None = None
) -> Store:
    """Touches nothing until it is used. With the store off, this is where `store: on` has it."""
    stopping = stopping or threading.Event()
    shelves = {project.target_name: _shelf(project, project.work_dir, Patience(stopping))}
    if borrows and (lender := project.target.sources_from):
        problems: list[Problem] = []
        lending = project.under_target(lender, problems)
        if problems:
            raise ProjectError(*problems)
        shelves[lender] = _shelf(lending, project.work_dir, Patience(stopping))
    return Store(project.target_name, shelves)


def _shelf(project: Project, work_dir: Path, patience: Patience) -> Shelf:
    settings = project.settings.store
    if settings is None or not (settings.connection or settings.path):
        return LocalShelf(project.work_dir / "store" / f"v{FORMAT}", patience)
    # Several projects may name one place.
    below = f"{settings.path or 'pz-store'}/{project.settings.name}/{project.target_name}/v{FORMAT}"
    if settings.connection is None:
        return LocalShelf(project.root / Path(below).expanduser(), patience)
    connection = (project.connections or {}).get(settings.connection)
    connector = build_connector(project, settings.connection) if connection else None
    if connection and connector and connection.connector == "localfiles":
        root = project.root / Path(connector.options.root).expanduser()
        return LocalShelf(root / below, patience)
    # Most projects need nothing of buckets.
    from pz_core.connectors.files.stores.objects.connector import ObjectConnector
    from pz_core.store.bucket import BucketShelf

    if not isinstance(connector, ObjectConnector) or connector.root is None:
        raise _unusable(settings, "names no folder or bucket", "give it a `root`")
    if reason := connector.why_no_conditional_writes():
        hint = "sign in another way, or two runs could overwrite each other's records"
        raise _unusable(settings, f"cannot keep a store, since {reason}", hint)
    address = posixpath.normpath(f"{connector.root}/{below}")
    copies = work_dir / "store" / "copies" / project.target_name
    return BucketShelf(connector.client, connector.options.retry, address, copies, patience)


def _unusable(settings: StoreSettings, fault: str, hint: str) -> ProjectError:
    message = f"the store's connection '{settings.connection}' {fault}"
    return ProjectError(settings.at("connection").problem(Code.BAD_CONFIG, message, hint))
