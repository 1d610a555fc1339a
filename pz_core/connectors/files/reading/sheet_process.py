"""Copies a sheet in a process of its own, where warnings are ignored.

openpyxl warns of the styles and extensions that it skips, and under `python -W error` that stops
it part-way. Warning filters hold for a whole process, so the user's are not ours to change.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from pz_core.connectors.api import Context
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.reading.local_file import LocalFile
from pz_core.connectors.files.reading.sheet import SheetCopy, copy_sheet

_POLL_SECONDS = 0.05

_Outcome = tuple[SheetCopy | Exception, list[str]]
"""The copy or its error, and the notices."""


def copy_sheet_in_new_process(
    file: LocalFile, options: FileReadOptions, path: Path, context: Context
) -> SheetCopy:
    """As `copy_sheet`. A file beside `path` carries the arguments there, and the outcome back."""
    exchange = path.with_suffix(".pickle")
    exchange.write_bytes(pickle.dumps((file, options, path)))
    command = [sys.executable, "-P", "-W", "ignore", "-m", __name__, str(exchange)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None:
                context.sleep(_POLL_SECONDS)  # Raises if the run is cancelled.
        finally:
            child.kill()
    if child.returncode != 0:
        raise subprocess.CalledProcessError(child.returncode, command)
    outcome: _Outcome = pickle.loads(exchange.read_bytes())
    result, notices = outcome
    for notice in notices:
        context.notify(notice)
    if isinstance(result, Exception):
        raise result
    return result


def _main(exchange: Path) -> None:
    file, options, path = pickle.loads(exchange.read_bytes())
    context = Context()
    result: SheetCopy | Exception
    try:
        result = copy_sheet(file, options, path, context)
    except Exception as error:
        result = error
    exchange.write_bytes(pickle.dumps((result, context.notices)))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
