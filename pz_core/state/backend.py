"""What the state needs of the place that it is kept in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from pz_core.errors import Code, Problem, PzError

Execute = Callable[..., list[tuple[Any, ...]]]
"""Takes a statement with `?` marks, and a value for each."""


class Backend(Protocol):
    label: str

    def transaction(self, *, writes: bool) -> AbstractContextManager[Execute]:
        """Durable once the block ends. Reading creates nothing."""

    def try_lock(self, name: str) -> bool:
        """The lock is held until `unlock`, `close`, or the death of the process."""

    def unlock(self, name: str) -> None: ...

    def confirm_locks(self) -> None:
        """Raises if the locks may have passed to someone else."""

    def close(self) -> None: ...


def damaged(label: str, reason: str) -> PzError:
    hint = (
        "restore it from a backup. Or move it away and put each position back with "
        "`pz state set`; a sink with no position loads its whole source again"
    )
    message = f"the state in {label} is damaged: {reason}"
    return PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))
