"""Makes a write's files visible, and removes those that they replace."""

import glob
import json

from pz_core.connectors.api import Stage, Write
from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.drafts import draft_files
from pz_core.connectors.files.writing.file_names import dataset_folder
from pz_core.connectors.files.writing.replaced import ReplacedFiles


def write_files(
    store: Store, request: Write[FileWriteOptions], stage: Stage, replaced: ReplacedFiles
) -> str:
    """Deliver `stage.relation`. Return the file's address, or the folder's if there is not one."""
    with draft_files(store, request, stage) as drafts:
        if request.options.strategy == "replace":
            replaced.survey(store, request, stage)
        stage.before_commit(json.dumps([draft.key for draft in drafts]))
        for draft in drafts:
            store.publish(draft.path, draft.key, stage)
        if request.options.strategy == "replace":
            for key in replaced.find(store, request, {draft.key for draft in drafts}):
                store.remove(key)
    if drafts and not request.options.partition_by and not request.window_name:
        return store.address(drafts[0].key)
    return store.address(dataset_folder(request.entity, request.options))


def settle_files(store: Store, receipt: str) -> bool:
    """An append's names hold its token. Unless all of them were published, none may stay."""
    keys: list[str] = json.loads(receipt)
    if all(any(store.find(glob.escape(key))) for key in keys[-1:]):
        return True
    for key in keys:
        store.remove(key)
    return False
