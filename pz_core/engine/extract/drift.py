"""Compares a source's columns with those that were accepted."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.engine.extract.rows import StagedRows
from pz_core.errors import Code, ConnectorError
from pz_core.graph import SourceNode
from pz_core.state.state import State


def accept_shape(source: SourceNode, stage: Stage, state: State) -> None:
    rows = StagedRows(stage.db, stage.relation)
    accepted = state.shape(source.full_name)
    state.accept_shape(source.full_name, rows.columns)
    changes = _changes(accepted, rows) if accepted else []
    stage.notify(f"accepted: {'; '.join(changes) or 'its shape'}")


def check_drift(
    source: SourceNode, stage: Stage, state: State, *, fails: bool, records: bool
) -> None:
    """Fail or warn if the shape has changed. With `records`, the first with rows is accepted."""
    rows = StagedRows(stage.db, stage.relation)
    accepted = state.shape(source.full_name)
    if accepted is None:
        if records and not rows.is_empty():
            state.accept_shape(source.full_name, rows.columns)
    elif changes := _changes(accepted, rows):
        message = f"{source.full_name} has changed shape: {'; '.join(changes)}"
        hint = f"if that is right, run `pz schema accept {source.full_name}`"
        if fails:
            raise ConnectorError(Code.SOURCE_DRIFT, message, hint)
        stage.warn(Code.SOURCE_DRIFT, message, hint)


def _changes(accepted: Sequence[sql.Column], rows: StagedRows) -> list[str]:
    before = {column.name.lower(): column for column in accepted}
    after = {column.name.lower(): column for column in rows.columns}
    changes = [f"added {new.name} {new.type}" for key, new in after.items() if key not in before]
    changes += [f"removed {old.name}" for key, old in before.items() if key not in after]
    for key, new in after.items():
        # A column with no value has no type of its own.
        if key in before and before[key].type != new.type and rows.has_value_in(new):
            changes.append(f"retyped {new.name} from {before[key].type} to {new.type}")
    return changes
