"""Runs first in each Python that a test starts.

A third of a short Dagster process would go to looking for garbage among its modules.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
