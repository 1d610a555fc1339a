"""A node's config: from dbt_project.yml by folder, then its properties, then `config()`."""

from collections.abc import Collection, Iterator, Sequence

from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import as_map, map_at, texts
from pz_core.dbt.reading.project import DbtProject
from pz_core.project.yaml_reader import LocatedMap

_RUN_SQL = ("pre-hook", "pre_hook", "post-hook", "post_hook", "sql_header")
_ADDED_TO = ("contract", "column_types", "meta", "freshness", "snapshot_meta_column_names")


class Configs:
    def __init__(self, project: DbtProject, values: SettingValues, notes: Notes) -> None:
        self._project = project
        self._values = values
        self._notes = notes

    def of_folders(self, section: str, path: Sequence[str]) -> Iterator[LocatedMap]:
        """What each level says on the way to a node. `path` has its folders and its name."""
        level = map_at(self._project.settings, section)
        yield _settings_of(level)
        for name in (self._project.name, *path):
            if not isinstance(level.get(name), LocatedMap):
                return
            level = level[name]
            yield _settings_of(level)

    def why_disabled(self, layers: Sequence[LocatedMap]) -> NotCarried | None:
        layer = next((each for each in reversed(layers) if "enabled" in each), None)
        if layer is None or str(self._values.get(layer, "enabled")).strip().lower() != "false":
            return None
        if layer.at("enabled") in self._values.guessed:
            reason = "only an environment variable with no default can tell whether it is enabled"
            return NotCarried(reason, "give env_var() a default there, and import again")
        reason = "it is disabled with the project's own values and defaults"
        return NotCarried(reason, "enable it in dbt and import again")

    def merged(self, layers: Sequence[LocatedMap], known: Collection[str]) -> LocatedMap:
        """The `known` keys, of which a later layer's win. All others are listed.

        Raises NotCarried if the layers disable what they belong to.
        """
        if cause := self.why_disabled(layers):
            raise cause
        config = LocatedMap(layers[-1].location)
        for layer in layers:
            self._notes.other_keys(layer, {*known, *_RUN_SQL, "enabled"})
            for key in _RUN_SQL:
                if layer.get(key):
                    hint = "if it changes any rows, do the same in the SQL"
                    self._notes.differs(layer.at(key), f"`{key}` is not run", hint)
            for key in layer.keys() & known:
                value = self._values.get(layer, key)
                if key == "tags":
                    value = list(dict.fromkeys([*config.get(key, []), *texts(value)]))
                elif key in _ADDED_TO and value is not None:
                    value = (config.get(key) or {}) | as_map(value, layer.at(key), f"`{key}`")
                config[key] = value
                config.places[key] = layer.at(key)
        return config


def picked(properties: LocatedMap, *keys: str) -> LocatedMap:
    """As a layer: the settings that older projects write beside `config:`, and not in it."""
    return properties.without(*(properties.keys() - set(keys)))


def _settings_of(level: LocatedMap) -> LocatedMap:
    """A map under a key with no plus sign is a folder."""
    settings = LocatedMap(level.location)
    for key, value in level.items():
        if key.startswith("+") or not isinstance(value, dict | None):
            name = key.removeprefix("+").strip()
            settings[name] = value
            settings.places[name] = level.at(key)
    return settings
