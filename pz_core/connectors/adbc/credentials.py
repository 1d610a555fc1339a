"""Tells the credentials in a connection's settings from the rest, in any driver's spelling."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from pz_core.secrets import MASK, SHORTEST_SCRUBBED, Scrubber

_CREDENTIAL = re.compile("pass|pwd|secret|token|key|credential|auth|cookie|sig", re.I)
_USER = re.compile("user(name)?|uid", re.I)
# Up to the last @ before any parameter, since a password may hold one that was not escaped.
_SIGN_IN = re.compile(
    r"(?P<scheme>[\w+.-]+://)?+(?P<user>[^:@/=]*)(?::(?P<password>(?:(?![?&][\w.]+=).)*))?@", re.S
)
# As in a URL's query, in libpq's `key=value` form, and in ODBC's.
_PAIR = re.compile(r"([\w.-]+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|\{([^}]*)\}|([^&;\s]*))")
_SEPARATORS = re.compile(r"""[\s@/:?#&=;,'"\[\]]+""")
_QUOTED = re.compile(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')""")


def mask(text: str, settings: Mapping[str, str], *, is_connecting: bool) -> str:
    """A driver's words without any setting, any password within one, or any piece of that.

    While it connects, a driver that misreads a `uri` quotes whichever part it has stumbled on.
    """
    passwords = {each for password in _passwords(settings) for each in _decodings(password)}
    text = Scrubber([*settings.values(), *passwords]).text(text)
    if is_connecting:
        given = "\n".join(each for value in settings.values() for each in _decodings(value))
        text = _QUOTED.sub(lambda quoted: MASK if quoted[0] in given else quoted[0], text)
        passwords |= {piece for password in passwords for piece in _SEPARATORS.split(password)}
    for password in sorted(filter(None, passwords), key=len, reverse=True):
        pattern = re.escape(password)
        if len(password) < SHORTEST_SCRUBBED:  # Within words, the gaps would give it away.
            pattern = rf"(?<!\w){pattern}(?!\w)"
        text = re.sub(pattern, MASK, text)
    return text


class Place(NamedTuple):
    """What tells a database from others, and who signs in. It does not change with a password."""

    address: str
    """The `uri`, less its user and its `key=value` pairs."""
    settings: dict[str, str]
    users: list[str]


def place_of(settings: Mapping[str, str]) -> Place:
    pairs = {key: value for key, value in settings.items() if key != "uri"}
    uri = settings.get("uri", "")
    if sign_in := _SIGN_IN.match(uri):
        pairs.setdefault("user", sign_in["user"])
        uri = (sign_in["scheme"] or "") + uri[sign_in.end() :]
    pairs = dict(_pairs(uri)) | pairs
    place = Place(_PAIR.sub("", uri).rstrip("?&; "), {}, [])
    for key, value in sorted(pairs.items()):
        if _USER.fullmatch(key):
            place.users.append(value)
        elif not _CREDENTIAL.search(key):
            place.settings[key] = value
    return place


def _passwords(settings: Mapping[str, str]) -> Iterator[str]:
    uri = settings.get("uri", "")
    if sign_in := _SIGN_IN.match(uri):
        yield sign_in["password"] or ""
    for key, value in [*_pairs(uri), *settings.items()]:
        if _CREDENTIAL.search(key):
            yield value
            yield value.removeprefix("Bearer ").removeprefix("Basic ")
    if "://" not in uri:  # What follows a space in a password that lacks its quotes.
        yield from re.findall(r"(?i)(?:password|pwd)\s*=\s*\S+\s+([^=]+?)(?=\s+\w+\s*=|$)", uri)


def _pairs(uri: str) -> list[tuple[str, str]]:
    return [(key, "".join(spellings)) for key, *spellings in _PAIR.findall(uri)]


def _decodings(text: str) -> set[str]:
    return {text, unquote(text), unquote_plus(text), re.sub(r"\\(.)", r"\1", text)}
