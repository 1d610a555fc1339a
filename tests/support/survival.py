"""Random values for columns of many types, and a judge of what came back.

The judge shares nothing with the product: it compares the Python object from which a value's SQL
was written with the one that the database's own driver returns.
"""

import json
import re
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import NamedTuple
from uuid import UUID


class Value(NamedTuple):
    sql: str
    meaning: object


def text(meaning):
    return Value("'" + meaning.replace("'", "''") + "'", meaning)


def _digits(random, most):
    return random.randrange(10 ** random.choice([1, 1, 2, 2, 3, 4, most]))


def _decimal(random):
    places = random.choice([1, 2, 2, 3, 6, 19])
    return f"{random.choice(['', '', '-'])}{_digits(random, 15)}.{random.randrange(10**places)}"


def integer(random):
    number = random.choice([1, 1, -1]) * _digits(random, 20)
    return Value(f"({number})", number)


def decimal(random):
    written = _decimal(random)
    return Value(f"'{written}'::decimal(38,19)", Decimal(written))


def double(random):
    number = float(_decimal(random)) * random.choice([1, 1, 1, 1e-7, 1e22])
    return Value(f"'{number!r}'::double", Decimal(repr(number)))


def code(random):
    number = _digits(random, 5)
    forms = ["{}", "{}", "00{}", "+{}", "{}E3", "{}.0", "{}.25", " {}", "{}_0", "0x{}"]
    return text(random.choice(forms).format(number))


def word(random):
    stem = random.choice(
        ["a", "B", "ab", "NO", "true", "é", "a,b", "b,a", "abcde", "x" * 70, "\\x41"]
    )
    return text(stem + random.choice(["", "", "", " ", "   ", "\n"]))


def day(random):
    meaning = date(2000, 1, 1) + timedelta(random.randrange(20_000))
    return Value(f"date '{meaning}'", meaning)


def _micros(random):
    return random.choice([0, 0, 500_000, 123_000, 999_999])


def moment(random):
    seconds = random.choice([0, random.randrange(86_400)])
    meaning = datetime.combine(day(random).meaning, time())
    meaning += timedelta(seconds=seconds, microseconds=_micros(random))
    return Value(f"timestamp '{meaning}'", meaning)


def clock(random):
    meaning = time(random.randrange(24), random.randrange(60), 7, _micros(random))
    return Value(f"time '{meaning}'", meaning)


def span(random):
    days, hours, micros = random.randrange(3), random.choice([0, 0, 5]), _micros(random)
    meaning = timedelta(days, hours=hours, microseconds=micros)
    return Value(f"interval '{days} days {hours} hours {micros} microseconds'", meaning)


def blob(random):
    meaning = random.choice([b"", b"ab", b"abc", b"\xff\x00", b"\\x41", b"007"])
    return Value(f"unhex('{meaning.hex()}')", meaning)


def document(random):
    number = random.choice([_decimal(random), str(_digits(random, 25))])
    forms = ['{{"x":{}}}', '{{ "y": 1, "x": {} }}', "[{}, 2]", '{{"x":{},"x":2}}', '{{"X":{}}}']
    return text(random.choice(forms).format(number))


def record(random):
    names = random.choice([["x"], ["x"], ["x", "y"]])
    fields = {name: random.choice([integer, integer, decimal, code])(random) for name in names}
    listed = ", ".join(f"{name}: {value.sql}" for name, value in fields.items())
    return Value(f"{{ {listed} }}", {name: value.meaning for name, value in fields.items()})


def list_of(*kinds):
    def generate(random):
        item, length = random.choice(kinds)(random), random.choice([1, 2])
        return Value(f"[{', '.join([item.sql] * length)}]", [item.meaning] * length)

    return generate


def map_of(kind):
    def generate(random):
        item = kind(random)
        return Value(f"map {{ 'k': {item.sql} }}", {"k": item.meaning})

    return generate


NUMBERS, TEXTS, TIMES = (integer, decimal, double, code), (word, code), (day, moment)
ANY = (*NUMBERS, word, *TIMES, clock, span, blob, document, record, list_of(integer, code))


def _each(kinds, *types):
    return dict.fromkeys(types, kinds)


_EVERYWHERE = {
    **_each(NUMBERS, "smallint", "bigint", "decimal(6,2)", "decimal(30,10)"),
    **_each((integer, word), "boolean"),
    **_each(TEXTS, "text"),
    **_each(TIMES, "date"),
}
_DELTA = {
    **_EVERYWHERE,
    **_each(NUMBERS, "float", "double"),
    **_each(TIMES, "timestamp", "timestamptz"),
    **_each((blob, word), "blob"),
    **_each((record, document), "struct(x bigint)", "struct(x decimal(30,2), y text)"),
    **_each((list_of(*NUMBERS), document), "int[]", "double[]"),
    **_each((list_of(record),), "struct(x bigint)[]"),
    **_each((map_of(record),), "map(text, struct(x bigint))"),
}
_MYSQL = {
    **_EVERYWHERE,
    **_each(NUMBERS, "float", "double", "double(10,2)", "float(7,3)", "decimal(60,4)", "year"),
    **_each(NUMBERS, "tinyint unsigned", "bit(4)", "enum('5','3','1')", "set('5','3','1')"),
    **_each(TEXTS, "char(5)", "varchar(3)", "tinytext", "enum('a','b')", "set('a','b')"),
    **_each(TIMES, "datetime", "datetime(3)", "timestamp(6) null"),
    **_each((clock, integer), "time", "time(6)"),
    **_each((blob, word), "binary(3)", "varbinary(3)"),
}
COLUMNS = {
    "delta": _DELTA,
    "iceberg": {
        # As for DuckDB, below.
        **{type_: _DELTA[type_] for type_ in ("smallint", "decimal(6,2)", "float", "timestamptz")},
        **{type_: _DELTA[type_] for type_ in ("blob", "map(text, struct(x bigint))")},
        **_each((clock, moment), "time"),
    },
    "duckdb": {
        # The other types that it shares with Delta take the same path, and its writes are slower.
        **{type_: _DELTA[type_] for type_ in ("smallint", "float", "struct(x bigint)[]")},
        **_each(TIMES, "timestamp_s"),
        **_each((clock, moment), "timetz"),
        **_each((span, integer), "interval"),
        **_each(TEXTS, "enum('a', 'B', '7')"),
        **_each(NUMBERS, "bignum"),
        **_each((list_of(integer),), "bigint[2]"),
        **_each((document, record), "json"),
    },
    "sqlite": {
        **_EVERYWHERE,
        **_each(NUMBERS, "real", "numeric", "", "string"),
        **_each(TIMES, "datetime"),
        **_each((blob, word), "blob"),
    },
    "postgres": {
        **_EVERYWHERE,
        **_each(NUMBERS, "real", "float8", "numeric", "numeric(5,-2)", "numeric(60,2)", "money"),
        **_each(NUMBERS, "oid", "price"),
        **_each(TEXTS, "varchar(3)", "char(5)", "name", '"char"', "short"),
        **_each(TIMES, "timestamp(0)", "timestamptz(3)"),
        **_each((clock, moment), "time(0)", "timetz"),
        **_each((span, integer), "interval", "interval day", "interval(3)"),
        **_each((blob, word), "bytea"),
        **_each((document, record), "jsonb", "json"),
        **_each((list_of(*NUMBERS),), "int[]", "money[]", "numeric(60,2)[]", "price[]"),
        **_each((list_of(*TEXTS),), "varchar(3)[]", "name[]", "short[]"),
        **_each((list_of(moment),), "timestamp(0)[]"),
        **_each((list_of(span),), "interval day[]"),
    },
    "mysql": _MYSQL | _each((document, record), "json"),
    "mariadb": _MYSQL,
}
"""For each system, column types with the kinds of value that are most likely to be put in them."""

POSTGRES_DOMAINS = "create domain price as numeric(6,2); create domain short as varchar(3)"


def is_same(sent, got, column):
    """Whether `got`, from a column of that type, is `sent` as the manual defines it."""
    if isinstance(got, str) and re.match(r"(price|short)\[", column):  # Unknown to the driver.
        got = [
            item.strip('"').replace("\\\\", "\\") for item in re.findall(r'"[^"]*"|[^{},]+', got)
        ]
    if isinstance(got, str) and column.startswith("money"):
        got = Decimal(re.sub("[$,]", "", got))
    if isinstance(got, bytes) and column.startswith("bit"):
        got = int.from_bytes(got)
    if isinstance(got, list) and column.startswith("map"):
        got = dict(got)
    if isinstance(sent, dict | list):
        return _same_parts(sent, got, column)
    if isinstance(sent, str):
        return _same_text(sent, got, column)
    if isinstance(sent, bytes) and column in ("json", "jsonb") and got.startswith('"'):
        return json.loads(got).encode().decode("unicode_escape").encode("latin-1") == sent
    if isinstance(sent, bytes):
        return got in (sent, sent.decode(errors="replace"))
    if isinstance(sent, int | Decimal):
        return _same_number(sent, got, column)
    return _same_time(sent, got)


def _same_parts(sent, got, column):
    if isinstance(got, bytes):
        got = got.decode()
    if isinstance(got, str):  # As JSON, or in DuckDB's notation.
        return _leaves(sent) == _leaves(re.findall(r"[^\[\]{}:,'\"]+", got))
    column = column.removesuffix("[]").removeprefix("map")
    if isinstance(sent, list):
        if not isinstance(got, list | tuple) or len(got) != len(sent):
            return False
        return all(is_same(one, other, column) for one, other in zip(sent, got, strict=True))
    if not isinstance(got, dict):
        return False
    given = {name: value for name, value in got.items() if value is not None}
    return given.keys() == sent.keys() and all(is_same(sent[k], given[k], column) for k in sent)


def _leaves(value):
    if isinstance(value, dict):
        return _leaves([part for pair in value.items() for part in pair])
    if isinstance(value, list):
        return [leaf for item in value for leaf in _leaves(item)]
    written = str(value).strip()
    number = _number(written)
    return [written if number is None else number] if written else []


def _same_text(sent, got, column):
    if isinstance(got, str) and column == "char(5)" and len(got) == 5:
        return got == sent.ljust(5)
    if isinstance(got, str) and column.startswith("set"):
        return sorted(got.split(",")) == sorted(sent.split(","))
    if got == sent:
        return True
    if isinstance(got, bytes):  # As its own bytes, or as DuckDB prints bytes.
        return got == sent.encode()
    if isinstance(got, UUID):
        return got == UUID(sent)
    if sent[0] in "[{":
        parsed = _json(got) if isinstance(got, str) else got
        return _json(sent) is not None and _same_parts(_json(sent), parsed, column)
    if sent in ("true", "false") and column == "boolean":
        return got == (sent == "true")
    is_text_column = isinstance(got, str) and column != "bignum" and "price" not in column
    number = _number(sent)
    return not is_text_column and number is not None and _same_number(number, got, column)


def _number(written):
    is_plain = re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]\d+|(?<=\.\d)e\d+)?", written)
    return Decimal(written) if is_plain else None


def _json(written):
    """None if a key is there twice, which no parsed form can show."""
    if written.count('"x"') > 1:
        return None
    return json.loads(written, parse_float=Decimal)


def _same_number(sent, got, column):
    if isinstance(got, float) and column.startswith(("float", "real")) and column != "float8":
        # A driver widens the 32 bits, so this finds the shortest digits that stand for them.
        spellings = (f"{got:.{digits}g}" for digits in range(1, 18))
        bits = struct.pack("f", got)
        if Decimal(next(s for s in spellings if struct.pack("f", float(s)) == bits)) == sent:
            return True
    try:
        return Decimal(str(int(got) if isinstance(got, bool) else _decoded(got))) == sent
    except InvalidOperation:
        return False


def _decoded(got):
    return got.decode(errors="replace") if isinstance(got, bytes) else got


def _same_time(sent, got):
    got = _decoded(got)
    if isinstance(got, str):
        got = got.strip('"').strip()
        if isinstance(sent, timedelta):
            return _timedelta(got) == sent
        got = time.fromisoformat(got) if isinstance(sent, time) else datetime.fromisoformat(got)
    if isinstance(sent, time) and isinstance(got, timedelta):  # How MySQL's driver gives a time.
        got = (datetime.combine(date.min, time()) + got).time()
    if isinstance(sent, date) and isinstance(got, date):
        return _in_utc(sent) == _in_utc(got)
    return sent == (got.replace(tzinfo=None) if isinstance(got, time) else got)


def _timedelta(written):
    days, hours, minutes, seconds = re.fullmatch(
        r"(?:(\d+) days? ?)?(?:(\d+):(\d+):([\d.]+))?", written
    ).groups("0")
    return timedelta(int(days), float(seconds), hours=int(hours), minutes=int(minutes))


def _in_utc(value):
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
