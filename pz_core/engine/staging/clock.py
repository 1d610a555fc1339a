"""Makes SQL see a time of pz's choosing, so that a result does not depend on when it is built."""

from datetime import datetime

from pz_core import sql
from pz_core.engine.staging.queries import set_variables
from pz_core.graph import variable

_VARIABLE = "pz clock"
_NOW = variable(_VARIABLE)
# Words such as `current_timestamp` are bound to these functions too.
_FUNCTIONS = {
    "now": _NOW,
    "get_current_timestamp": _NOW,
    "transaction_timestamp": _NOW,
    "current_localtimestamp": f"{_NOW}::TIMESTAMP",
    "current_date": f"{_NOW}::DATE",
    "today": f"{_NOW}::DATE",
    "get_current_time": f"{_NOW}::TIMETZ",
    "current_localtime": f"{_NOW}::TIMESTAMP::TIME",
}
_AGE = (
    f"age(since) AS system.main.age(cast_to_type({_NOW}::DATE, since), since), "
    "(until, since) AS system.main.age(until, since)"
)
CLOCK_WORDS = frozenset(
    {*_FUNCTIONS, "age", "ago", "current_timestamp", "current_time", "localtime", "localtimestamp"}
)


def take_over_clock(db: sql.Database) -> None:
    """For this connection, in which a temporary macro hides a built-in function."""
    macros = [f"{name}() AS {value}" for name, value in _FUNCTIONS.items()]
    db.execute(";".join(f"CREATE TEMP MACRO {macro}" for macro in [*macros, _AGE]))


def set_clock(db: sql.Database, moment: datetime) -> None:
    set_variables(db, {_VARIABLE: sql.literal(moment)})
