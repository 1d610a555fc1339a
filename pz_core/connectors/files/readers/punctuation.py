"""The characters that give delimited text its structure."""

import re
from functools import cached_property

from pz_core.connectors.files.read_options import NO_QUOTE, FileReadOptions
from pz_core.frozen import Frozen


class Punctuation(Frozen):
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    """Before a quote, a delimiter, a line end or itself, it makes that text. Elsewhere it stays."""

    def unescaped(self, record: str) -> list[str | None]:
        """The values of a record that has escapes, with None for an empty one in no quotes.

        Python's reader cannot tell that, and would make C:dir of C:\\dir.
        """
        text = record.removesuffix("\n").removesuffix("\r") + self.delimiter
        values: list[str | None] = []
        for quoted, bare in self._field.findall(text):
            if quoted:
                values.append(self._escaped_in_quotes.sub(_escaped_character, quoted[1:-1]))
            else:
                values.append(self._escaped.sub(_escaped_character, bare) or None)
        return values

    @cached_property
    def _field(self) -> re.Pattern[str]:
        """Matches one value and its delimiter. Its groups are the quoted and the bare form."""
        delimiter = re.escape(self.delimiter)
        escape = re.escape(self.escape or "")
        quoted = "(?!)"  # Never matches.
        if self.quote:
            quote = re.escape(self.quote)
            quoted = f"{quote}(?:[^{quote}{escape}]+|{escape}.|{quote}{quote})*+{quote}"
        bare = f"(?:[^{delimiter}{escape}]+|{escape}.(?!\\Z)|{escape})*+"
        padding = "" if self.delimiter == " " else " *"
        return re.compile(f"(?:{padding}({quoted})|({bare})){delimiter}", re.DOTALL)

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        special = re.escape(f"{self.delimiter}{self.quote or ''}{self.escape}\r\n")
        return re.compile(f"{re.escape(self.escape or '')}[{special}]")

    @cached_property
    def _escaped_in_quotes(self) -> re.Pattern[str]:
        quote = re.escape(self.quote or "")
        return re.compile(f"{self._escaped.pattern}|{quote}{quote}")


def _escaped_character(pair: re.Match[str]) -> str:
    """The second of the two characters."""
    return pair.group()[1]


def punctuation_of(options: FileReadOptions, delimiter: str) -> Punctuation:
    quote = None if options.quote == NO_QUOTE else options.quote or '"'
    # A quote that is written twice is always understood, so that needs no escape.
    escape = None if options.escape == quote else options.escape
    return Punctuation(delimiter, quote, escape)
