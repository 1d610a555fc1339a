"""`pz` and `python -m pz_core`: a process of its own, whose settings are ours to change."""

import atexit
import gc
import os
import signal
import sys
import warnings


def program() -> None:
    try:
        _start()
    except KeyboardInterrupt:  # During the imports. Later, the command itself ends so.
        sys.exit(128 + signal.SIGINT)


def _start() -> None:
    warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and extensions that it skips.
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
    atexit.register(gc.freeze)
    main(prog_name="pz")


if __name__ == "__main__":
    program()
