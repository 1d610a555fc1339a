"""Moves the sequence of an identity or serial column past the ids that a write gave it."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.postgres.catalog import family_of
from pz_core.connectors.databases.sequences import IdSequence, furthest_id
from pz_core.connectors.databases.tables import Table, TableColumn
from pz_core.connectors.databases.transport import Transport
from pz_core.errors import Code

_SEQUENCES = """{family},
    fed(attrelid, attnum, seqrelid) AS (
        SELECT refobjid, refobjsubid, objid FROM family JOIN pg_depend ON refobjid = family.oid
        WHERE refclassid = 'pg_class'::regclass AND classid = refclassid AND deptype = 'i'
        UNION
        SELECT adrelid, adnum, refobjid FROM family JOIN pg_attrdef d ON adrelid = family.oid
        JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
        WHERE refclassid = 'pg_class'::regclass AND pg_get_expr(adbin, adrelid) ~ '^nextval.*[)]$'
    )
    SELECT DISTINCT attname, seqrelid::regclass::text, seqincrement, seqmin, seqmax
    FROM fed JOIN pg_sequence USING (seqrelid) JOIN pg_attribute USING (attrelid, attnum)"""


def advance_sequences(
    dialect: AnyDialect, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
) -> None:
    family = family_of(dialect, table, with_children=False)
    for found in dialect.transport.execute(_SEQUENCES.format(family=family)):
        sequence = IdSequence(*found)
        taken = furthest_id(stage, sequence, columns, rows)
        if taken is not None:
            _advance(dialect.transport, sequence, taken)


def _advance(transport: Transport, sequence: IdSequence, taken: int) -> None:
    name = sql.literal(sequence.name)
    step = sequence.step
    if sequence.is_too_far(taken):
        if not _is_past(transport, sequence, taken):
            hint = f"if it is an ordinary id, run SELECT setval({name}, {taken})"
            transport.context.warn(Code.REFUSED, sequence.left_behind_message(taken), hint)
        return
    # In one statement, so that ids which others draw meanwhile are not given out again.
    moved = transport.execute_if_allowed(
        f"SELECT setval({name}, {taken} - ({taken} - last_value) % {step}) FROM {sequence.name} "
        f"WHERE ({taken}::numeric - last_value) / {step} >= is_called::int"
    )
    if moved:
        transport.context.notify(sequence.moved_message(taken))
    if moved is None and not _is_past(transport, sequence, taken):
        transport.context.warn(
            Code.ACCESS_DENIED,
            sequence.left_behind_message(taken),
            f"grant SELECT and UPDATE on that sequence, or run SELECT setval({name}, {taken})",
        )


def _is_past(transport: Transport, sequence: IdSequence, taken: int) -> bool:
    """Whether the sequence is known to be past the id. This needs only the right to use it."""
    last = f"pg_sequence_last_value({sql.literal(sequence.name)})"
    query = f"SELECT ({taken}::numeric - {last}) / {sequence.step} < 1"
    return transport.execute_if_allowed(query) == [(True,)]
