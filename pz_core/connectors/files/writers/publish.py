"""Makes a write's files visible, and removes those that they replace."""

import glob
import json
from collections.abc import Callable

from pz_core.connectors.api import APPEND, REPLACE, Stage, Strategy, Write, strategy_of
from pz_core.connectors.files.file_names import dataset_folder
from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.drafts import Draft, draft_files
from pz_core.connectors.files.writers.replaced import ReplacedFiles


def write_files(
    store: Store, request: Write[FileWriteOptions], stage: Stage, replaced: ReplacedFiles
) -> str:
    """Write `stage.relation`. Return the address of its one file, or else of the folder."""
    publish = PUBLISHERS[strategy_of(request.options)]
    with draft_files(store, request, stage) as drafts:
        publish(drafts, store, request, stage, replaced)
    if drafts and not request.options.partition_by and not request.window_name:
        return store.address(drafts[0].key)
    return store.address(dataset_folder(request.entity, request.options))


def _append(
    drafts: list[Draft],
    store: Store,
    request: Write[FileWriteOptions],
    stage: Stage,
    replaced: ReplacedFiles,
) -> None:
    _commit(drafts, store, stage)


def _replace(
    drafts: list[Draft],
    store: Store,
    request: Write[FileWriteOptions],
    stage: Stage,
    replaced: ReplacedFiles,
) -> None:
    replaced.survey(store, request, stage)
    _commit(drafts, store, stage)
    for key in replaced.find(store, request, {draft.key for draft in drafts}):
        store.remove(key)


Publisher = Callable[[list[Draft], Store, Write[FileWriteOptions], Stage, ReplacedFiles], None]

PUBLISHERS: dict[Strategy, Publisher] = {APPEND: _append, REPLACE: _replace}
"""The strategies that files can be written with."""


def _commit(drafts: list[Draft], store: Store, stage: Stage) -> None:
    """Publish the drafts in order. The receipt lists their keys, for `settle_files`."""
    stage.before_commit(json.dumps([draft.key for draft in drafts]))
    for draft in drafts:
        store.publish(draft.path, draft.key, stage)


def settle_files(store: Store, receipt: str) -> bool:
    """Whether an append published all its files. If not, remove those that it did publish.

    Their names hold its token, so they are no other write's. If the last is there, all are.
    """
    keys: list[str] = json.loads(receipt)
    if not keys or any(store.find(glob.escape(keys[-1]))):
        return True
    for key in keys:
        store.remove(key)
    return False
