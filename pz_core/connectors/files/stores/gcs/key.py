"""A service account's key."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pz_core.connectors.files.stores.gcs.failures import not_signed_in
from pz_core.connectors.files.stores.gcs.options import GcsOptions
from pz_core.connectors.files.stores.key_files import key_file_path


def service_account_key(options: GcsOptions, project_dir: Path) -> dict[str, Any]:
    if options.key_json:
        text: str | bytes = options.key_json.get_secret_value()
    else:
        assert options.key_file is not None
        try:
            text = key_file_path(project_dir, options.key_file).read_bytes()
        except OSError as error:
            # Not by its name, which may be the key itself, given under the wrong option.
            raise not_signed_in(options, f"cannot read `key_file`: {error.strerror}") from None
    with suppress(ValueError):
        key = json.loads(text)
        if isinstance(key, dict) and key.get("type") == "service_account":
            return key
    raise not_signed_in(options, "the key is not the JSON of a service account")
