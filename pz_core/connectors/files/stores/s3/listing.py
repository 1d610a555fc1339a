"""Finds the objects that a glob may match, with as little listing as it allows."""

import re
from collections.abc import Iterator
from typing import Any

from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.files.stores.s3.client import answer_of

# With more folders than this, one listing of them all takes fewer requests.
_FOLDERS_LISTED_APART = 16
_ESCAPED = r"\[([*?\[])\]"
"""A wildcard that stands for itself, as in [*]."""


def find_objects(api: Any, bucket: str, prefix: str, pattern: str) -> Iterator[StoredFile]:
    """The objects below `prefix` that match, each with its whole key."""
    # A name such as a[1].csv does not match itself as a glob.
    if "[" in pattern and (named := _head(api, bucket, prefix + pattern)):
        yield named
        return
    start, wild = _split_at_wildcard(pattern)
    fixed = prefix + start
    if not wild:
        if found := _head(api, bucket, fixed) or _get(api, bucket, fixed):
            yield found
    else:
        for each in _candidates(api, bucket, fixed, wild):
            key = each["Key"]
            # Consoles mark a folder with an empty object.
            if not key.endswith("/") and matches(pattern, key.removeprefix(prefix)):
                yield StoredFile(key, each["Size"], each["ETag"])


def _split_at_wildcard(pattern: str) -> tuple[str, str]:
    """The text that every match starts with, and the rest of the pattern."""
    wild = re.sub(rf"^(?:{_ESCAPED}|[^*?\[])*", "", pattern)
    start = re.sub(_ESCAPED, r"\1", pattern.removesuffix(wild))
    return start, wild


def _head(api: Any, bucket: str, key: str) -> StoredFile | None:
    try:
        found = api.head_object(Bucket=bucket, Key=key)
    except api.exceptions.ClientError as error:
        if answer_of(error).status in (400, 403, 404):
            return None
        raise
    return None if key.endswith("/") else StoredFile(key, found["ContentLength"], found["ETag"])


def _get(api: Any, bucket: str, key: str) -> StoredFile | None:
    """As `_head`, with a GET: only its answer has a body, which tells why there is no object."""
    try:
        found = api.get_object(Bucket=bucket, Key=key)
    except api.exceptions.NoSuchKey:
        return None
    found["Body"].close()
    return None if key.endswith("/") else StoredFile(key, found["ContentLength"], found["ETag"])


def _candidates(api: Any, bucket: str, fixed: str, wild: str) -> Iterator[dict[str, Any]]:
    """The listed objects that start with `fixed`, without those that `wild` plainly rules out."""

    def listed(part: str, prefix: str, **options: str) -> Iterator[dict[str, Any]]:
        paginator = api.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=bucket, Prefix=prefix, **options):
            yield from page.get(part, ())

    first, slash, _ = wild.partition("/")
    if first == "**":
        yield from listed("Contents", fixed)
    elif not slash:
        yield from listed("Contents", fixed, Delimiter="/")
    else:
        folders = []
        for each in listed("CommonPrefixes", fixed, Delimiter="/"):
            rest_of_name = each["Prefix"].removeprefix(fixed).removesuffix("/")
            # This may be the middle of a name, so a dot at its start must not count as hidden.
            if matches(f"_{first}", f"_{rest_of_name}"):
                folders.append(each["Prefix"])
        if len(folders) > _FOLDERS_LISTED_APART:
            folders = [fixed]
        for folder in folders:
            yield from listed("Contents", folder)
