"""Finds the objects that a glob may match, with as little listing as it allows."""

import re
from collections.abc import Iterator
from typing import Any

from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.stores.protocol import StoredFile
from pz_core.connectors.files.stores.s3.client import answer_of

# With more folders than this, one listing of them all takes fewer requests.
_FOLDERS_LISTED_APART = 16
_ESCAPED = r"\[([*?\[])\]"


def find_objects(api: Any, bucket: str, prefix: str, pattern: str) -> Iterator[StoredFile]:
    """The objects below `prefix` that match, each with its whole key."""
    wild = re.sub(rf"^(?:{_ESCAPED}|[^*?\[])*", "", pattern)
    fixed = prefix + re.sub(_ESCAPED, r"\1", pattern.removesuffix(wild))
    # A name such as a[1].csv does not match itself as a glob.
    if "[" in pattern and (named := _head(api, bucket, prefix + pattern)):
        yield named
    elif not wild:
        if found := _head(api, bucket, fixed) or _explain_absence(api, bucket, fixed):
            yield found
    else:
        for each in _candidates(api, bucket, fixed, wild):
            key = each["Key"]
            # Consoles mark a folder with an empty object.
            if not key.endswith("/") and matches(pattern, key.removeprefix(prefix)):
                yield StoredFile(key, each["Size"], each["ETag"])


def _head(api: Any, bucket: str, key: str) -> StoredFile | None:
    try:
        found = api.head_object(Bucket=bucket, Key=key)
    except api.exceptions.ClientError as error:
        if answer_of(error)[0] in (400, 403, 404):
            return None
        raise
    return None if key.endswith("/") else StoredFile(key, found["ContentLength"], found["ETag"])


def _explain_absence(api: Any, bucket: str, key: str) -> StoredFile | None:
    """The answer to HEAD has no body, so only GET tells a missing key from a missing bucket."""
    try:
        found = api.get_object(Bucket=bucket, Key=key)
    except api.exceptions.NoSuchKey:
        return None
    found["Body"].close()
    return None if key.endswith("/") else StoredFile(key, found["ContentLength"], found["ETag"])


def _candidates(api: Any, bucket: str, fixed: str, wild: str) -> Iterator[dict[str, Any]]:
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
        folders = [
            each["Prefix"]
            for each in listed("CommonPrefixes", fixed, Delimiter="/")
            if matches(f"_{first}", f"_{each['Prefix'][len(fixed) : -1]}")  # Not hidden, so far.
        ]
        for folder in folders if len(folders) <= _FOLDERS_LISTED_APART else [fixed]:
            yield from listed("Contents", folder)
