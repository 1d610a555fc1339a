"""What Ctrl-C and SIGTERM do to a `pz` process. A program that imports pz keeps its own ways."""

import signal
import threading

EXIT_INTERRUPTED = 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

asked_to_stop = threading.Event()
"""Libraries turn a KeyboardInterrupt into errors of their own, or lose it. This stays set."""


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

    for number in _heeded():
        signal.signal(number, interrupt)


def _heeded() -> tuple[signal.Signals, ...]:
    """A shell's background job is started so that it ignores Ctrl-C."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        return (signal.SIGTERM,)
    return STOP_SIGNALS
