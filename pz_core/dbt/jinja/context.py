"""The names that dbt gives a template, as far as they can be known with no database."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NoReturn

from pz_core.dbt.jinja.relations import Known, Relation
from pz_core.dbt.notes import NotCarried
from pz_core.dbt.reading.profile import Profile
from pz_core.errors import Location
from pz_core.frozen import Frozen
from pz_core.project.yaml_reader import LocatedMap

_NEED_DBT = (
    *("context", "dbt_metadata_envs", "dbt_version", "defer_relation"),
    *("flags", "fromyaml", "graph", "invocation_args_dict", "load_relation", "load_result"),
    *("local_md5", "modules", "post_hooks", "pre_hooks", "render", "run_query", "schemas"),
    *("selected_resources", "statement", "thread_id", "toyaml"),
    *("compiled_code", "database", "schema", "sql", "model", "this"),
)


class Scope(Frozen, kw_only=True):
    """What a template belongs to."""

    start: Location
    this: Relation | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    redirects: Mapping[Relation, Relation] = field(default_factory=dict)
    """Relations to read in the place of others."""
    is_parsing: bool = False
    """As in dbt's first pass, which is only to find the calls of `config()`."""


@dataclass
class Rendering:
    value: Any = ""
    relations: list[Relation] = field(default_factory=list)
    configs: list[LocatedMap] = field(default_factory=list)
    reads: set[str] = field(default_factory=set)
    """Which of var, target, env_var, run_started_at and is_incremental it has asked."""
    has_guessed: bool = False
    """It has asked for an environment variable that has no default."""
    macros: set[str] = field(default_factory=set)


class Returned(Exception):
    """Carries the value of `return()` out of a macro."""


class Target(Known):
    def __init__(self, profile: Profile, rendering: Rendering) -> None:
        super().__init__("target")
        self._values = target_values(profile)
        self._rendering = rendering

    def __getattr__(self, name: str) -> Any:
        if name == "get":
            return lambda key, default=None: getattr(self, key)
        if name not in self._values:
            return super().__getattr__(name)
        self._rendering.reads.add("target")
        return self._values[name]


class Config(Known):
    def __init__(self, scope: Scope, record: Any) -> None:
        super().__init__("config", get=scope.config.get, require=scope.config.get)
        self._record = record

    def __call__(self, *maps: dict[str, Any], **settings: Any) -> str:  # type: ignore[override]
        self._record(dict(*maps, **settings))
        return ""


def target_values(profile: Profile) -> dict[str, str]:
    return {
        "name": profile.target,
        "target_name": profile.target,
        "type": profile.adapter,
        "schema": profile.schema,
        "database": profile.database,
        "dbname": profile.database,
    }


def fixed_names() -> dict[str, Any]:
    """Those that are the same in every template."""
    return {name: Known(name) for name in _NEED_DBT} | {
        "return": _return,
        "log": _nothing,
        "print": _nothing,
        "exceptions": Known("exceptions", raise_compiler_error=_fail, warn=_nothing),
        "api": Known("api", Column=Known("api.Column", translate_type=_translate_type)),
        "fromjson": json.loads,
        "tojson": json.dumps,
        "zip": zip,
        "set": set,
    }


def values_of_the_run() -> dict[str, Any]:
    """The same as pz has while it compiles, so that the two can be compared."""
    return {"run_started_at": datetime(1970, 1, 1, tzinfo=UTC), "invocation_id": "<run_id>"}


def _return(value: Any) -> NoReturn:
    raise Returned(value)


def _translate_type(name: str) -> str:
    return "TEXT" if name.lower() == "string" else name


def _nothing(*arguments: Any, **options: Any) -> str:
    return ""


def _fail(message: Any, *arguments: Any) -> NoReturn:
    raise NotCarried(f"its template stops with: {message}", "mend that, and import again")
