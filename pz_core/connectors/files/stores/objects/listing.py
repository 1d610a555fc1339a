"""Finds the objects that a glob may match, with as little listing as it allows."""

import re
from collections.abc import Iterator

from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.files.stores.objects.client import Bucket, Page

# With more folders than this, one listing of them all takes fewer requests.
_FOLDERS_LISTED_APART = 16
_ESCAPED = r"\[([*?\[])\]"
"""A wildcard that stands for itself, as in [*]."""


def find_objects(bucket: Bucket, prefix: str, pattern: str) -> Iterator[StoredFile]:
    """The objects below `prefix` that match, each with its whole key."""
    # A name such as a[1].csv does not match itself as a glob.
    named = bucket.look_up(prefix + pattern, is_guess=True) if "[" in pattern else None
    if named and _is_file(named):
        yield named
        return
    start, wild = _split_at_wildcard(pattern)
    fixed = prefix + start
    if not wild:
        found = bucket.look_up(fixed)
        if found and _is_file(found):
            yield found
    else:
        for file in _candidates(bucket, fixed, wild):
            if _is_file(file) and matches(pattern, file.key.removeprefix(prefix)):
                yield file


def _is_file(found: StoredFile) -> bool:
    """Consoles mark a folder with an empty object."""
    return not found.key.endswith("/")


def _split_at_wildcard(pattern: str) -> tuple[str, str]:
    """The text that every match starts with, and the rest of the pattern."""
    wild = re.sub(rf"^(?:{_ESCAPED}|[^*?\[])*", "", pattern)
    start = re.sub(_ESCAPED, r"\1", pattern.removesuffix(wild))
    return start, wild


def _candidates(bucket: Bucket, fixed: str, wild: str) -> Iterator[StoredFile]:
    """The listed objects that start with `fixed`, without those that `wild` plainly rules out."""
    first, slash, _ = wild.partition("/")
    if first == "**":
        yield from _objects(bucket, fixed, by_folder=False)
    elif not slash:
        yield from _objects(bucket, fixed, by_folder=True)
    else:
        folders = []
        for page in _pages(bucket, fixed, by_folder=True):
            for folder in page.folders:
                rest_of_name = folder.removeprefix(fixed).removesuffix("/")
                # This may be the middle of a name, so a dot at its start must not count as hidden.
                if matches(f"_{first}", f"_{rest_of_name}"):
                    folders.append(folder)
        if len(folders) > _FOLDERS_LISTED_APART:
            folders = [fixed]
        for folder in folders:
            yield from _objects(bucket, folder, by_folder=False)


def _objects(bucket: Bucket, prefix: str, *, by_folder: bool) -> Iterator[StoredFile]:
    for page in _pages(bucket, prefix, by_folder=by_folder):
        yield from (listed.file for listed in page.objects)


def _pages(bucket: Bucket, prefix: str, *, by_folder: bool) -> Iterator[Page]:
    page = bucket.list_page(prefix, None, by_folder=by_folder)
    yield page
    while page.following:
        page = bucket.list_page(prefix, page.following, by_folder=by_folder)
        yield page
