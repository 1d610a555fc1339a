"""What Ctrl-C and SIGTERM do to a `pz` process. A program that imports pz keeps its own ways."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

EXIT_INTERRUPTED = 130
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

asked_to_stop = threading.Event()
"""Libraries turn a KeyboardInterrupt into errors of their own, or lose it. This stays set."""
_asked_to_cancel = threading.Event()
"""A run that had nothing left to cancel is a success, but no other is to follow it."""


def end_at_once() -> None:
    """From now on, either signal ends the process with no clean-up."""
    for number in _heeded():
        signal.signal(number, signal.SIG_DFL)


def clean_up_first() -> None:
    """From now on, the first signal raises KeyboardInterrupt, and a second ends the process."""

    def interrupt(_number: int, _frame: object) -> None:
        asked_to_stop.set()
        end_at_once()
        raise KeyboardInterrupt

    sys.unraisablehook = _report_unless_stopping
    for number in _heeded():
        signal.signal(number, interrupt)


@contextmanager
def cancelling(cancel: Callable[[], None]) -> Iterator[None]:
    """For a run: the first signal calls `cancel`, and a second ends the process.

    Raises KeyboardInterrupt if there has been a signal before.
    """

    def ask_to_cancel(_number: int, _frame: object) -> None:
        _asked_to_cancel.set()
        end_at_once()
        cancel()

    if _has_had_a_signal():
        raise KeyboardInterrupt
    previous = {number: signal.signal(number, ask_to_cancel) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_code(code: str | int | None) -> str | int | None:
    """A failure after a signal is put down to it. Ctrl-C also ends a `tee`, and breaks the pipe."""
    if asked_to_stop.is_set() or (_asked_to_cancel.is_set() and code):
        return EXIT_INTERRUPTED
    return code


def _has_had_a_signal() -> bool:
    return asked_to_stop.is_set() or _asked_to_cancel.is_set()


def _report_unless_stopping(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python prints a traceback for a signal within a finalizer, and for two that come at once."""
    if not _has_had_a_signal():
        sys.__unraisablehook__(unraisable)


def _heeded() -> tuple[signal.Signals, ...]:
    """A shell's background job is started so that it ignores Ctrl-C."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        return (signal.SIGTERM,)
    return _STOP_SIGNALS
