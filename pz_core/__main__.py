"""`pz` and `python -m pz_core`: a process of its own, whose settings are ours to change."""

import atexit
import gc
import os
import sys

from pz_core import signals


class _QuickExit:
    """Ends the process after the other exit handlers, without freeing each object in turn.

    That loses nothing: a write is complete before its connector returns, or a kill would lose it.
    """

    def __init__(self) -> None:
        self.code: str | int | None = None
        atexit.register(self._leave)  # The first to be registered is the last to run.

    def _leave(self) -> None:
        if not isinstance(self.code, int):
            return
        try:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
        except OSError:
            if self.code == 0:
                return  # Python then reports it, as it ends in the usual way.
        os._exit(self.code)


def program() -> None:
    signals.end_at_once()  # An exception within the import of DuckDB can crash the process.
    quick_exit = _QuickExit()
    try:
        _start()
    except KeyboardInterrupt:
        quick_exit.code = signals.EXIT_INTERRUPTED
    except SystemExit as ending:
        quick_exit.code = signals.exit_code(ending.code)
    signals.end_at_once()
    sys.exit(quick_exit.code)


def _start() -> None:
    if sys.stdout is None:  # It was closed, as by `pz run >&-`.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8")
    # To find its plugins, pydantic would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # httpx imports its own command line, with rich and pygments, unless that fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    # Modules and the graph last until the exit, so looking among them for garbage is time lost.
    gc.disable()
    from pz_core import sql

    sql.open_ahead(2)  # One for the parser and one for staging, while the rest is imported.
    from pz_core.cli import main

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    signals.clean_up_first()
    main(prog_name="pz")


if __name__ == "__main__":
    program()
