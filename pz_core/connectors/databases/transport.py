"""A connection to a database: how statements and rows get there and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pz_core.connectors.api import Context, Stage

Rows = list[tuple[Any, ...]]


class Transport(ABC):
    """One open connection. It knows the driver, and nothing of any table.

    Each database's transport.py also has a context manager, `open_transport`, which

    - opens the connection, and closes it afterwards, which rolls back what was not committed;
    - for reading, sees that every statement finds the same state of the data;
    - ends any wait for the database once `context.stopping` is set;
    - turns the driver's errors within the block into `ConnectorError`.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.after_commit: list[Callable[[], object]] = []
        """Steps that wait for the transaction, since they would end it."""

    # Required.

    @abstractmethod
    def execute(self, statement: str) -> Rows:
        """Run a statement, and return its rows, if it has any."""

    @abstractmethod
    def change(self, statement: str) -> int:
        """Run an INSERT, UPDATE or DELETE, and return how many rows it affected."""

    @abstractmethod
    def begin(self) -> None:
        """Start a transaction for writing."""

    @abstractmethod
    def copy_out(self, query: str, stage: Stage) -> object:
        """Bring all the rows of a query to where DuckDB can read them, by the fastest way.

        The result says where they are. Only the same database's `Dialect.fetch` uses it.
        """

    @abstractmethod
    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        """Add staged rows to a table by the fastest way, and return how many it took.

        `target` is the table with its list of columns. `values` has, for each of those columns,
        the DuckDB expression over `rows` that `Dialect.sendable` gave.
        """

    # To be overridden where users have rights.

    def execute_if_allowed(self, statement: str) -> Rows | None:
        """As `execute`, but None if the user lacks a right. The transaction goes on either way."""
        return self.execute(statement)

    def is_duplicate(self, insert: str) -> bool:
        """Whether a unique index would refuse this INSERT. It adds no row.

        Asked only after `execute_if_allowed` has refused to read the table.
        """
        raise NotImplementedError

    # The same for every database.

    def commit(self) -> None:
        self.execute("COMMIT")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits if the block succeeds. If it fails, closing the connection rolls back."""
        self.begin()
        yield
        self.commit()
        for step in self.after_commit:
            step()
