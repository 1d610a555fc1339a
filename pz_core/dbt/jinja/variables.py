"""dbt's vars and environment variables, and what project.yml must say to give the same values."""

import re
from typing import Any

from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.credentials import is_secret, note_secret, variable_name, with_references
from pz_core.dbt.reading.folder import WrittenMap
from pz_core.errors import Location
from pz_core.project.yaml_reader import LocatedMap

STAND_IN = "pz_unknown_"
"""Begins the value of an environment variable during an import, which reads no real one."""


class Variables:
    def __init__(self, written: LocatedMap, notes: Notes) -> None:
        self._notes = notes
        self.of_dbt = {
            name: self._without_secrets(name, value, written.at(name))
            for name, value in written.items()
        }
        self.of_pz: dict[str, Any] = {}
        self.env: set[str] = set()
        """The names that `env()` may be asked for."""
        self.templated: set[str] = set()
        """The vars that hold Jinja. dbt renders such a value each time, and pz does not."""
        for name, value in self.of_dbt.items():
            spelt = with_references(value) if isinstance(value, str) else _nested(value)
            if spelt is None and value is not None:
                self.templated.add(name)
                message = (
                    f"the var '{name}' holds Jinja, so what it gives is written where it is used"
                )
                notes.dropped(written.at(name), message, "change it there, or make a macro of it")
            else:
                self.of_pz[name] = spelt

    def add(self, name: str, value: str) -> str:
        """The call of a var that the dbt project did not have."""
        while name in self.of_dbt or self.of_pz.setdefault(name, value) != value:
            name += "_"
        return f"var({name!r})"

    def env_call(self, name: str, *default: Any) -> str:
        """`env()` has no default, but a var can have one."""
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or "}" in "".join(map(str, default)):
            hint = "use a plain name and default"
            raise NotCarried(f"project.yml cannot spell the environment variable {name}", hint)
        if not default:
            self.env.add(name)
            return f"env({name!r})"
        text = "" if default[0] is None else default[0]
        return self.add(name, f"${{{name}:-{text}}}")

    def _without_secrets(self, name: str, value: Any, location: Location) -> Any:
        if isinstance(value, WrittenMap):
            return {
                value.typed_keys[key]: self._without_secrets(f"{name}_{key}", item, location)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [
                self._without_secrets(f"{name}_{number}", item, location)
                for number, item in enumerate(value, 1)
            ]
        if "{{" not in str(value) and is_secret(name, value):
            note_secret(self._notes, location, f"the var '{name}'", variable_name(name))
            return f"{{{{ env_var('{variable_name(name)}') }}}}"
        return value


def _nested(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nested(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nested(item) for item in value]
    if isinstance(value, str):
        return with_references(value) or value
    return value
