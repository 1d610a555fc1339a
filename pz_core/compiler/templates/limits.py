"""What one render may spend. A value that could be huge is sized before it is built."""

import re
from collections.abc import Generator, ItemsView, Iterable, Iterator, KeysView, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any

from pz_core.compiler.templates.values import require_values

MAX_ITERATIONS = 1_000_000
MAX_MACRO_CALLS = 100_000
MAX_RANGE = 100_000
MAX_SIZE = 10_000_000
MAX_NUMBER_BITS = 4096
ITEM_SIZE = 10
"""The characters that an item of a list or a map counts as, besides its own text."""

_SIZE_HINT = "check for a repeat, a width or a value that doubles; keep data in a data file"
_LOOP_HINT = "loop over less, or make the rows in SQL with range() or a join"
_PERCENT_SPEC = re.compile(r"%(?:%|(?:\([^()]*\))?([-+ #0-9.*]*))")
_BRACE_SPEC = re.compile(r"\{\{|\{[^{}:]*(?::((?:[^{}]|\{[^{}]*\})*))?\}")


class OverLimit(Exception):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


@dataclass
class Budget:
    """The running totals of one render."""

    iterations: int = 0
    macro_calls: int = 0
    written: int = 0
    stored: int = 0

    def loop(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.iterations += 1
            if self.iterations > MAX_ITERATIONS:
                raise OverLimit(f"loops run more than {MAX_ITERATIONS:,} times", _LOOP_HINT)
            yield item

    def call_macro(self) -> None:
        self.macro_calls += 1
        if self.macro_calls > MAX_MACRO_CALLS:
            message = f"macros are called more than {MAX_MACRO_CALLS:,} times"
            raise OverLimit(message, "check for a macro that calls itself more than once")

    def write(self, value: Any) -> Any:
        self.written += size_of(value)
        if self.written > MAX_SIZE:
            raise _too_much_output()
        return value

    def store(self, value: Any) -> Any:
        """Keeping a total spares measuring a growing list again for each new item."""
        self.stored += size_of(value)
        if self.stored > MAX_SIZE:
            raise OverLimit(f"lists and maps take more than {MAX_SIZE:,} characters", _SIZE_HINT)
        return value


def collect_output(pieces: Iterable[str]) -> str:
    collected, size = [], 0
    for piece in pieces:
        size += len(piece)
        if size > MAX_SIZE:
            if isinstance(pieces, Generator):
                pieces.throw(_too_much_output())  # Raised inside the template, it has a line.
            raise _too_much_output()
        collected.append(piece)
    return "".join(collected)


def _too_much_output() -> OverLimit:
    message = f"this template writes more than {MAX_SIZE:,} characters"
    return OverLimit(message, "write less in loops and macros; keep data in a data file")


def limited_range(*bounds: int) -> range:
    numbers = range(*bounds)
    if numbers[MAX_RANGE:]:
        raise OverLimit(f"this range holds more than {MAX_RANGE:,} numbers", _LOOP_HINT)
    return numbers


def limited_items(items: Iterable[Any]) -> Iterator[Any]:
    """A lazy filter's items, which together count as one value."""
    size = 0
    for item in items:
        size += ITEM_SIZE + size_of(item)
        require_size(size)
        yield item


def limited_concat(parts: Sequence[Any]) -> str:
    require_values(parts)
    require_size(size_of(parts))
    return "".join(map(str, parts))


def size_of(value: Any) -> int:
    """About how long `value` is as text. Stops past the limit, as a list may hold itself."""
    size, pending = 0, [value]
    while pending and size <= MAX_SIZE:
        item = pending.pop()
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, int):
            size += item.bit_length() // 3
        elif isinstance(item, dict):
            pending += item.keys(), item.values()
        elif isinstance(item, (list, tuple, KeysView, ValuesView, ItemsView)):
            size += ITEM_SIZE * len(item)
            pending.extend(item)
    return size


def require_size(size: int) -> None:
    if size > MAX_SIZE:
        raise OverLimit(f"this value takes more than {MAX_SIZE:,} characters", _SIZE_HINT)


def _require_bits(bits: int) -> None:
    if bits > MAX_NUMBER_BITS:
        message = f"this number takes more than {MAX_NUMBER_BITS:,} bits"
        raise OverLimit(message, "use a smaller power or product, or work it out in SQL")


def check_operator(operator: str, left: Any, right: Any) -> None:
    match operator, left, right:
        case "**", int(), int():
            _require_bits((left.bit_length() - 1) * max(right, 0))
        case "*", int(), int():
            _require_bits(left.bit_length() + right.bit_length())
        case ("*", repeated, int(times)) | ("*", int(times), repeated):
            require_size(size_of(repeated) * times)
        case "+", str() | bytes(), str() | bytes():
            require_size(len(left) + len(right))
        case "+", list() | tuple(), list() | tuple():
            require_size(ITEM_SIZE * (len(left) + len(right)))
        case "%", str(), _:
            values = right if isinstance(right, tuple) else [right]
            require_size(_formatted_size(_PERCENT_SPEC, left, values))


def check_filter(name: str, subject: Any, arguments: Sequence[Any]) -> None:
    require_size(size_of([subject, arguments]))
    if name == "format":
        require_size(_formatted_size(_PERCENT_SPEC, str(subject), arguments))
    elif name == "round":
        _require_bits(_widest(arguments) * 3)  # It works out 10 ** precision.
    else:
        require_size(_growth(name, subject, arguments))


def check_text_method(name: str, text: str, arguments: Sequence[Any]) -> None:
    if name in ("format", "format_map"):
        require_size(_formatted_size(_BRACE_SPEC, text, arguments))
    elif name == "join" and arguments:
        require_size(size_of(arguments) + _growth(name, arguments[0], [text]))
    else:
        require_size(_growth(name, text, arguments))


def _growth(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """The most that a filter or a method can add to its subject."""
    match name:
        case "center" | "ljust" | "rjust" | "zfill":
            return _widest(arguments)
        case "batch" | "slice":
            return ITEM_SIZE * _widest(arguments)
        case "indent":
            return (str(subject).count("\n") + 1) * _widest(arguments)
        case "expandtabs":
            return str(subject).count("\t") * _widest(arguments)
        case "tojson":
            return size_of(subject) // ITEM_SIZE * _widest(arguments)
        case "join":
            return len(subject) * size_of(arguments[0]) if arguments else 0
        case "replace" if len(arguments) > 1:
            old, new = map(str, arguments[:2])
            return str(subject).count(old) * (len(new) - len(old))
    return 0


def _widest(arguments: Iterable[Any]) -> int:
    return max((abs(a) if isinstance(a, int) else size_of(a) for a in arguments), default=0)


def _formatted_size(field: re.Pattern[str], text: str, values: Sequence[Any]) -> int:
    size, longest = len(text), max(map(size_of, values), default=0)
    for spec in field.findall(text):
        size += longest + sum(int(width[:20]) for width in re.findall("[1-9][0-9]*", spec))
        if "*" in spec or "{" in spec:  # The width is one of the values.
            size += _widest(values)
    return size
