"""Keeps secret values out of everything that pz shows or stores."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote, quote_plus

from pz_core.errors import Problem

MASK = "***"
# Masking every "1" or "prod" would make messages unreadable, and reveal the value by its gaps.
SHORTEST_SCRUBBED = 6
_MATCHES_NOTHING = "(?!)"


class Scrubber:
    """Replaces known secrets, also as SQL and URLs would spell them, with a mask."""

    def __init__(self, secrets: Iterable[str], shortest: int = SHORTEST_SCRUBBED) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= shortest
            for spelling in _spellings(secret)
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first))
        self._pattern = re.compile(alternatives or _MATCHES_NOTHING, re.I)

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def problem(self, problem: Problem) -> Problem:
        return replace(
            problem,
            message=self.text(problem.message),
            hint=self.text(problem.hint),
            file=problem.file and self.text(problem.file),
        )


def _spellings(secret: str) -> set[str]:
    return {
        secret,
        secret.replace("'", "''"),
        secret.replace('"', '""'),
        secret.replace("\\", "\\\\").replace("'", "\\'"),  # As DuckDB prints it within a list.
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],  # As Python escapes it, less the quotes.
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
    }
