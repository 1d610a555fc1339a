"""Run a command, with its output on stderr, and print its seconds and peak bytes.

This is a process of its own because a child's peak starts from that of its parent, and the
harness grows large when it compares outputs.
"""

import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    child = os.posix_spawn(
        sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]
    )
    _, status, usage = os.wait4(child, 0)
    unit = 1 if sys.platform == "darwin" else 1024
    sys.stdout.write(f"{time.perf_counter() - started} {usage.ru_maxrss * unit}")
    sys.exit(os.waitstatus_to_exitcode(status))
