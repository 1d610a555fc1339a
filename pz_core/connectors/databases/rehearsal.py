"""Finds what a database would refuse of a write, with no row sent and nothing committed."""

from collections.abc import Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import Write, WriteOptions, strategy_of
from pz_core.connectors.databases.columns import keys_of_new_table
from pz_core.connectors.databases.deliveries import Deliveries
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.tables import INCOMING, TableColumn
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.destination import plan_growth
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import VALID_TO, with_kept_times
from pz_core.connectors.values.type_pairs import refuse_hopeless_types
from pz_core.errors import Code, ConnectorError


def rehearse_write(
    destination: Destination, request: Write[WriteOptions], *, has_users: bool
) -> None:
    """With `has_users` it tries the rights too, which needs a transaction for writing."""
    dialect, table = destination.dialect, destination.table
    existing = dialect.describe(table)
    names = [column.name for column in existing or ()]
    stage = with_kept_times(destination.stage, request, names)
    destination = replace(destination, stage=stage)
    staged = sql.columns_of(stage.db, stage.relation)
    keys = keys_of_new_table(staged, request.options)
    if existing is None:
        natives = {c.name: dialect.native_type(c, stage, is_key=c.name in keys) for c in staged}
        if has_users:
            dialect.rehearse_create(table, natives, keys)
    else:
        given = {folded(column.name) for column in staged}
        written = [column for column in existing if folded(column.name) in given]
        # Whether a key is there twice would take a scan of the table.
        refuse_other_kind_of_table(stage, request, names, has_a_key_twice=lambda: False)
        follows = request.options.schema_policy == "follow"
        if not follows:
            _check_columns(destination, existing, written, request.options)
        drops = follows and any(c not in written and not c.has_default for c in existing)
        if (len(written) < len(staged) or drops) and not dialect.may_alter(table):
            message = f"the write would change the columns of {table}, which only its owner may"
            raise ConnectorError(Code.ACCESS_DENIED, message, "change them yourself")
        if has_users and written:
            _check_rights(destination, written, request)
    if has_users and request.tracked:
        Deliveries(dialect, table).rehearse()


def _check_columns(
    destination: Destination,
    existing: Sequence[TableColumn],
    written: Sequence[TableColumn],
    options: WriteOptions,
) -> None:
    dialect, table, stage = destination.dialect, destination.table, destination.stage
    types = {column.name: column.type for column in existing}
    defaulted = {column.name for column in existing if column.has_default}
    plan_growth(stage, types, defaulted, options.schema_policy, str(table))
    refuse_hopeless_types(stage, types, str(table))
    filled = defaulted | {column.name for column in written}
    if required := [name for name in dialect.not_null_columns(table) if name not in filled]:
        message = f"{table} refuses a new row with no {', '.join(required)}, which the query lacks"
        hint = "select it, or give the column a default"
        # A merge may mean only to update, and a trigger may fill the column.
        if not strategy_of(options).overwrites_by_key and not dialect.may_discard_rows(table):
            raise ConnectorError(Code.REFUSED, message, hint)
        stage.warn(Code.REFUSED, message, hint)


def _check_rights(
    destination: Destination, written: Sequence[TableColumn], request: Write[WriteOptions]
) -> None:
    dialect, relation = destination.dialect, destination.relation
    strategy = strategy_of(request.options)
    listed, nulls = dialect.column_list(written), ", ".join(["NULL"] * len(written))
    dialect.rehearse(
        f"INSERT INTO {relation} ({listed}){dialect.identity_override} VALUES ({nulls})"
    )
    deletes = request.on_delete == "delete" and not strategy.keeps_history
    if strategy.removes_other_rows or deletes:
        dialect.rehearse(f"DELETE FROM {relation}")
    if not strategy.overwrites_by_key:
        return
    dialect.create_temporary(INCOMING, destination.table, written, keys=())
    dialect.rehearse(f"SELECT {listed} FROM {relation}")
    keys = set(map(folded, request.options.keys))
    updated = [c for c in written if folded(c.name) not in keys and c.is_updatable]
    if strategy.keeps_history:
        updated = [column for column in written if folded(column.name) == VALID_TO]
    if updated:
        changes = ", ".join(f"{dialect.quote(column.name)} = DEFAULT" for column in updated)
        dialect.rehearse(f"UPDATE {relation} SET {changes}")
