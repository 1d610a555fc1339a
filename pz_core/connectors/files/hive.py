"""How a value is written in the name of a Hive folder, as in `customer=Harbour%20Cafe`."""

import re
from urllib.parse import quote, unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"


def encoded(value: str | None) -> str:
    if value is None:
        return _NULL
    if value == _NULL or value.upper() == "NULL":
        # Readers would take these for NULL, unless their first character is percent-encoded.
        return f"%{ord(value[0]):02X}{value[1:]}"
    # Windows drops a folder name's final dot.
    return re.sub(r"\.$", "%2E", quote(value, safe=""))


def decoded(text: str) -> str | None:
    return None if text == _NULL else unquote(text)
