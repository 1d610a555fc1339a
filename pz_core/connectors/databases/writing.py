"""Appends to, replaces or merges into a table, in one transaction."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pz_core import sql
from pz_core.connectors.databases.session import Session, Table, TableColumn
from pz_core.connectors.options import WriteOptions
from pz_core.connectors.protocol import Write
from pz_core.connectors.values.binding import find_column, folded
from pz_core.connectors.values.fitting import fitted, new_columns
from pz_core.errors import Code, ConnectorError

DELIVERIES = "_pz_deliveries"
_TOKENS_KEPT = timedelta(days=400)


def write_table(session: Session, request: Write[WriteOptions]) -> None:
    table, stage, options = Table.named(request.entity), session.stage, request.options
    target = session.relation(table)
    with session.transaction(table):
        # Definitions come first, since some systems commit at each.
        if request.tracked:
            _prepare_deliveries(session, table)
        columns = _prepare_table(session, table, options)
        rows = fitted(stage, [(column.name, column.type) for column in columns], str(table))
        if options.strategy == "merge":
            _merge(session, target, columns, rows, options.keys)
        else:
            if options.strategy == "replace":
                session.execute(f"DELETE FROM {target}{_window(session, request, columns)}")
            session.insert(target, columns, rows)
        if request.tracked:
            _record_delivery(session, table, request.token)
        stage.before_commit()


def was_delivered(session: Session, request: Write[WriteOptions]) -> bool:
    table = Table.named(request.entity)
    deliveries = table._replace(name=DELIVERIES)
    with session.transaction(table):
        if session.describe(deliveries) is None:
            return False
        found = f"{session.relation(deliveries)} WHERE token = {session.constant(request.token)}"
        return bool(session.execute(f"SELECT 1 FROM {found}"))


def _prepare_table(session: Session, table: Table, options: WriteOptions) -> list[TableColumn]:
    """The table's column for each staged one."""
    stage, existing = session.stage, session.describe(table)
    staged = sql.columns_of(stage.db, stage.relation)
    keys = [find_column(key, [column.name for column in staged]) for key in options.keys]

    def definition(column: sql.Column) -> str:
        native = session.native_type(column, is_key=column.name in keys)
        return f"{session.quote(column.name)} {native}"

    if existing is None:
        primary = [f"PRIMARY KEY ({', '.join(map(session.quote, keys))})"] if keys else []
        session.create(table, [*map(definition, staged), *primary])
    else:
        names = [column.name for column in existing]
        for column in new_columns(stage, names, options.schema_policy, str(table)):
            session.execute(
                f"ALTER TABLE {session.relation(table)} ADD COLUMN {definition(column)}"
            )
            existing = None
    by_name = {column.name: column for column in existing or session.describe(table) or ()}
    return [by_name[find_column(column.name, list(by_name))] for column in staged]


def _window(session: Session, request: Write[WriteOptions], columns: Sequence[TableColumn]) -> str:
    if request.window is None:
        return ""
    [column] = (each for each in columns if folded(each.name) == folded(request.window.column))
    condition = session.condition(request.window, column)
    if condition is None:
        message = f"the window_column '{column.name}' is {column.native} in {request.entity}"
        raise ConnectorError(Code.BAD_CURSOR, message, "make it a date or a timestamp there")
    return f" WHERE {condition}"


def _merge(
    session: Session, target: str, columns: Sequence[TableColumn], rows: str, keys: Sequence[str]
) -> None:
    """Needs no unique index, and leaves a row's other columns and its references alone."""
    names = [session.quote(column.name) for column in columns]
    keys = [session.quote(find_column(key, [column.name for column in columns])) for key in keys]
    listed, new = ", ".join(names), session.temporary(target, names)
    session.insert(new, columns, rows)
    grouped = ", ".join(keys)
    if session.execute(f"SELECT 1 FROM {new} GROUP BY {grouped} HAVING count(*) > 1 LIMIT 1"):
        message = "two keys that differ are equal in the table's own type or collation"
        raise ConnectorError(Code.DUPLICATE_KEY, message, "make the keys agree in SQL")
    matching = " AND ".join(f"t.{key} = s.{key}" for key in keys)
    if others := [name for name in names if name not in keys]:
        session.update(target, new, matching, others)
    session.execute(
        f"INSERT INTO {target} ({listed}){session.overriding} "
        f"SELECT {', '.join(f's.{name}' for name in names)} FROM {new} AS s "
        f"LEFT JOIN {target} AS t ON {matching} WHERE t.{keys[0]} IS NULL"
    )


def _prepare_deliveries(session: Session, table: Table) -> None:
    deliveries = table._replace(name=DELIVERIES)
    if session.describe(deliveries) is None:
        columns = ["token CHAR(32) PRIMARY KEY", "table_name TEXT", "delivered_at CHAR(20)"]
        session.create(deliveries, columns)


def _record_delivery(session: Session, table: Table, token: str) -> None:
    deliveries, now = session.relation(table._replace(name=DELIVERIES)), datetime.now(UTC)
    name, moment, oldest = map(
        session.constant, [table.name, f"{now:%FT%TZ}", f"{now - _TOKENS_KEPT:%F}"]
    )
    # By key, since a search within a DELETE would lock other tables' rows in MySQL.
    old = f"SELECT token FROM {deliveries} WHERE table_name = {name} AND delivered_at < {oldest}"
    if tokens := [session.constant(each) for (each,) in session.execute(f"{old} LIMIT 100")]:
        session.execute(f"DELETE FROM {deliveries} WHERE token IN ({', '.join(tokens)})")
    session.execute(
        f"INSERT INTO {deliveries} VALUES ({session.constant(token)}, {name}, {moment})"
    )
