"""SQL that keeps the digits of JSON numbers, which DuckDB parses as doubles and prints anew."""

import uuid

from pz_core.sql import literal

JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?[0-9][-+0-9.eE]*"
_LONG_NUMBER = r"-?(?:[0-9.]{17}|[0-9.]*[0-9][eE][-+]?[0-9]{3})[-+0-9.eE]*"
_MAY_BE_LONG = r"[0-9.]{17}|[0-9][eE][-+]?[0-9]{3}"
_MAY_BE_RESPELT = r"[0-9][.eE]|[0-9]{17}|-0[^0-9]"
_MARK = f"n{uuid.uuid4().hex[:12]}"


def with_exact_numbers(record: str) -> str:
    """The record with long numbers in quotes."""
    return _with_quoted(record, _LONG_NUMBER, "", if_it_has=_MAY_BE_LONG)


def with_marked_numbers(document: str) -> str:
    """The document with its numbers as marked strings, for `unmarked` to restore in any part."""
    return _with_quoted(document, _NUMBER, _MARK, if_it_has=_MAY_BE_RESPELT)


def _with_quoted(document: str, number: str, mark: str, *, if_it_has: str) -> str:
    """Quote each `number` outside strings, behind `mark`. `if_it_has` is a quick first test."""
    # Each match runs from the last one to the next number, over whole strings. A last number is
    # added and cut off again, or the search would go on from within a string.
    pattern = literal(f'((?:{JSON_STRING}|[^"])*?)({number})')
    as_string = literal(rf'\1"{mark}\2"')
    quoted = f"regexp_replace({document} || ' 0e000', {pattern}, {as_string}, 'g')"
    added = len(f' "{mark}0e000"')
    is_needed = f"regexp_matches({document}, {literal(if_it_has)})"
    return f"if({is_needed}, left({quoted}, -{added}), {document}::VARCHAR)"


def unmarked(text: str) -> str:
    """A part of such a document, as JSON or as text, with its numbers as they were written."""
    restored = f"""regexp_replace({text}, '^{_MARK}|"{_MARK}([^"]*)"', '\\1', 'g')"""
    return f"if(contains({text}, '{_MARK}'), {restored}, {text}::VARCHAR)"
