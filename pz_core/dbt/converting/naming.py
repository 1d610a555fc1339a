"""Gives each node its table, by dbt's rules or the project's own, and its name in pz."""

import re

from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import Known, Relation, TableName
from pz_core.dbt.jinja.variables import STAND_IN
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.graph import fold
from pz_core.project.references import Reference


class Names:
    """Hands out names that differ in more than their case."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str) -> str:
        base = name = re.sub("^(?=[0-9])", "_", fold(wanted))
        number = 1
        while name.lower() in self._taken:
            number += 1
            name = f"{base}_{number}"
        self._taken.add(name.lower())
        return name


def name_nodes(
    nodes: list[Node], emulator: Emulator, pipelines: Names, notes: Notes
) -> dict[Node, Relation]:
    """Also makes them known to `ref()`."""
    catalog = emulator.catalog
    relations = {}
    # A disabled model may have the name of an enabled one, which then keeps it.
    for node in sorted(nodes, key=lambda node: not node.is_enabled):
        with notes.about(str(node), node.start):
            table = _table(node, emulator, notes)
        relation = catalog.add(table, Reference(None, pipelines.claim(node.stem)))
        relations[node] = relation
        if relation.node != node.stem and node.is_enabled:
            message = f"{node} is the pipeline {relation.node}, since pz cannot have that name"
            notes.dropped(node.start, message, "its table keeps its name")
        catalog.refs.setdefault((node.name, node.version), relation)
        if node.is_latest:
            catalog.refs.setdefault((node.name, None), relation)
    return relations


def _table(node: Node, emulator: Emulator, notes: Notes) -> TableName:
    profile, config = emulator.profile, node.config
    schema = profile.schema
    if config.get("schema") is not None:
        schema += "_" + str(config["schema"]).strip()
    alias = node.name
    if config.get("alias"):
        alias = str(config["alias"]).strip()
    elif node.version is not None:
        alias += "_v" + node.version.replace(".", "_")
    for key in ("database", "target_database"):
        if config.get(key) and str(config[key]).lower() != profile.database.lower():
            message = f"`{key}` is not followed: the table goes to the same database as the others"
            notes.differs(config.at(key), message, "add a connection, and name it in the sink()")
    if own := emulator.macros.own("generate_database_name"):
        message = f"{own.name} is not followed: all tables go to one database"
        notes.differs(own.location, message, "add a connection, and name it in the sink() calls")
    return TableName(
        database=str(config.get("database") or config.get("target_database") or profile.database),
        schema=str(
            config.get("target_schema") or _by_macro("schema", schema, node, emulator, notes)
        ),
        name=_by_macro("alias", alias, node, emulator, notes),
    )


def _by_macro(key: str, usual: str, node: Node, emulator: Emulator, notes: Notes) -> str:
    """What the project's generate_schema_name or generate_alias_name gives, if it has one."""
    macro = emulator.macros.own(f"generate_{key}_name")
    if macro is None:
        return usual
    path = "/".join([*node.folders, node.start.file.rpartition("/")[2]])
    described = Known(
        "node",
        name=node.name,
        resource_type=node.kind,
        package_name=emulator.catalog.project,
        fqn=[emulator.catalog.project, *node.folders, node.name],
        path=path,
        original_file_path=node.start.file,
        version=node.version,
        config={"schema": None, "alias": None, "tags": [], **node.config},
        tags=node.config.get("tags", []),
    )
    try:
        call, scope = f"{macro.name}(custom, node)", Scope(start=macro.location)
        rendering = emulator.evaluate(call, scope, custom=node.config.get(key), node=described)
        name = str(rendering.value).strip()
        if not name or STAND_IN in name.lower():
            raise NotCarried("it needs an environment variable, or gives nothing", "")
    except NotCarried as cause:
        message = f"dbt's usual names are used in the place of {macro.name}, since {cause.reason}"
        notes.differs(macro.location, message, "check the names in the sink() calls")
        return usual
    if rendering.reads & {"var", "env_var"}:
        message = f"the names that {macro.name} gives are now fixed, whatever the vars or variables"
        notes.differs(macro.location, message, "check the names in the sink() calls")
    return name
