"""What a sign-in gives."""

import math
import re
from collections.abc import Callable
from dataclasses import field
from typing import Any

from pydantic import SecretStr

from pz_core.connectors.http import documents
from pz_core.connectors.http.messages import Answer, Request
from pz_core.connectors.http.options.common import HEADER_TEXT
from pz_core.connectors.http.sending.rate_limits import is_rate_limited
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

Send = Callable[[Request], Answer]
"""Adds no credentials, and follows no redirect."""
Hide = Callable[[str], None]
"""Has a secret masked in every message from then on."""


class Grant(Frozen):
    token: str = field(repr=False)
    seconds: float
    """How long it lasts."""


def plain(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def is_usable(token: object) -> bool:
    return isinstance(token, str) and token != "" and bool(re.fullmatch(HEADER_TEXT, token))


def stated_seconds(value: Any) -> float:
    """For ever, unless the value is a number or the text of one."""
    text = documents.as_text(value)
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else math.inf


def no_grant(answer: Answer, lacking: str, hint: str, *, is_refusal: bool) -> ConnectorError:
    """It does not quote the body, which may hold a token."""
    if is_rate_limited(answer):
        message = f"{answer.request} answered {answer.status}, since its rate limit is reached"
        return ConnectorError(Code.REFUSED, message, "try later, or raise `retry.max_attempts`")
    code = Code.ACCESS_DENIED if is_refusal else Code.REFUSED
    return ConnectorError(code, f"{answer.request} answered {answer.status} with {lacking}", hint)
