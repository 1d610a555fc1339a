"""Stops a template that has run away by mistake, before it takes all the time or memory.

Most values are measured once they are built, which catches one that grows in a loop. Only a
repeat, a power and a width are checked beforehand, since one wrong number makes those huge at once.
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pz_core.compiler.templates.errors import OverLimit

MAX_ITERATIONS = 1_000_000
MAX_MACRO_CALLS = 100_000
MAX_RANGE = 100_000
MAX_SIZE = 10_000_000
MAX_NUMBER_BITS = 4096
ITEM_SIZE = 10
"""The characters that an item of a list or a map counts as, besides its own text."""

SIZE_HINT = "check for a repeat, a width or a value that doubles; keep data in a data file"
_LOOP_HINT = "loop over less, or make the rows in SQL with range() or a join"
_PADDING = {"center", "ljust", "rjust", "zfill"}


@dataclass
class Budget:
    """The running totals of one render."""

    iterations: int = 0
    macro_calls: int = 0
    written: int = 0
    added: int = 0

    def count_iterations(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.iterations += 1
            if self.iterations > MAX_ITERATIONS:
                raise OverLimit(f"loops run more than {MAX_ITERATIONS:,} times", _LOOP_HINT)
            yield item

    def count_macro_call(self) -> None:
        self.macro_calls += 1
        if self.macro_calls > MAX_MACRO_CALLS:
            message = f"macros are called more than {MAX_MACRO_CALLS:,} times"
            raise OverLimit(message, "check for a macro that calls itself more than once")

    def count_written(self, value: Any) -> None:
        """Count a `{{ ... }}` at once, since a macro holds all its output until it returns."""
        self.written += size_of(value)
        if self.written > MAX_SIZE:
            raise _too_much_output()

    def count_added(self, values: Iterable[Any]) -> None:
        """Count what is added to a list or a map, which is cheaper than measuring it each time."""
        self.added += size_of(values)
        if self.added > MAX_SIZE:
            message = f"lists take more than {MAX_SIZE:,} characters"
            raise OverLimit(message, "check for a loop that adds to the list that it reads")


def join_output(pieces: Iterable[str]) -> str:
    collected = []
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > MAX_SIZE:
            if isinstance(pieces, Generator):
                pieces.throw(_too_much_output())  # Raised inside the template, it has a line.
            raise _too_much_output()
        collected.append(piece)
    return "".join(collected)


def limited_range(*bounds: int) -> range:
    numbers = range(*bounds)
    beyond_limit = numbers[MAX_RANGE:]  # len() overflows on a very long range.
    if beyond_limit:
        raise OverLimit(f"this range holds more than {MAX_RANGE:,} numbers", _LOOP_HINT)
    return numbers


def limited_items(items: Iterator[Any]) -> Iterator[Any]:
    for count, item in enumerate(items, 1):
        require_size(count * ITEM_SIZE)
        yield item


def check_operands(operator: str, left: Any, right: Any) -> None:
    match operator, left, right:
        case "**", int(), int():
            _require_bits((left.bit_length() - 1) * max(right, 0))
        case "*", int(), int():
            _require_bits(left.bit_length() + right.bit_length())
        case ("*", repeated, int(times)) | ("*", int(times), repeated):
            require_size(size_of(repeated) * times)
        case "+", list() | tuple(), list() | tuple():
            require_size(ITEM_SIZE * (len(left) + len(right)))


def check_width(name: str, arguments: Iterable[Any]) -> None:
    """Refuse a huge width, if `name` is that of a filter or a method that pads a text."""
    if name in _PADDING:
        for argument in arguments:
            if isinstance(argument, int):
                require_size(argument)


def check_result(result: Any) -> None:
    if isinstance(result, str):
        require_size(len(result))


def require_size(size: int) -> None:
    if size > MAX_SIZE:
        raise OverLimit(f"this value takes more than {MAX_SIZE:,} characters", SIZE_HINT)


def size_of(value: Any) -> int:
    """About how long `value` is as text. Stops past the limit, as a list may hold itself."""
    if isinstance(value, str):
        return len(value)
    size = 0
    pending = [value]
    while pending and size <= MAX_SIZE:
        item = pending.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, (list, tuple)):
            size += ITEM_SIZE * len(item)
            pending.extend(item)
        elif isinstance(item, dict):
            size += ITEM_SIZE * len(item)
            pending.extend(item.values())
    return size


def _require_bits(bits: int) -> None:
    if bits > MAX_NUMBER_BITS:
        message = f"this number takes more than {MAX_NUMBER_BITS:,} bits"
        raise OverLimit(message, "use a smaller power or product, or work it out in SQL")


def _too_much_output() -> OverLimit:
    message = f"this template writes more than {MAX_SIZE:,} characters"
    return OverLimit(message, "write less in loops and macros; keep data in a data file")
