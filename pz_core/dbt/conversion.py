"""The steps from a dbt project to the parts of a pz project, in order."""

from pathlib import Path

from pz_core.dbt.converting.configs import Configs
from pz_core.dbt.converting.data_tests import DataTests
from pz_core.dbt.converting.naming import Names, name_nodes
from pz_core.dbt.converting.nodes import Node, NodeFinder
from pz_core.dbt.converting.parts import Files, Part
from pz_core.dbt.converting.pipelines import Pipelines
from pz_core.dbt.converting.queries import Queries
from pz_core.dbt.converting.sources import Sources
from pz_core.dbt.converting.unit_tests import UnitTests
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import Catalog, Relation
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.jinja.templates import Templates
from pz_core.dbt.jinja.variables import Variables
from pz_core.dbt.notes import Notes
from pz_core.dbt.reading.macros import Macros
from pz_core.dbt.reading.profile import ProfileReader, Settings
from pz_core.dbt.reading.project import DbtProject
from pz_core.frozen import Frozen


class Conversion(Frozen, kw_only=True):
    project: DbtProject
    templates: Templates
    parts: dict[str, Part]
    connections: dict[str, Settings]
    """Those of the sources."""
    unfinished: Files
    """The tests that are left out, and have a file."""


def convert(root: Path, new_root: Path, notes: Notes) -> Conversion:
    project = DbtProject(root, notes)
    reader = ProfileReader(project, new_root, notes)
    profile = reader.read()
    macros = Macros(project, profile.adapter, notes)
    variables = Variables(project.vars(), notes)
    emulator = Emulator(profile, macros, variables, Catalog(project.name), project.docs)
    values = SettingValues(emulator, notes)
    configs = Configs(project, values, notes)

    # Everything gets its name first, since any template may ask for any other.
    names = Names()
    nodes = NodeFinder(project, configs, values, notes).nodes()
    relations = name_nodes(nodes, emulator, names, notes)
    of_nodes = {node: _part(node, relation) for node, relation in relations.items()}
    built = {
        part.relation.dbt_table.folded: part
        for node, part in of_nodes.items()
        if node.is_enabled and part.has_table
    }
    sources = Sources(project, reader, emulator, configs, values, names, notes)
    tables = list(sources.tables(built))
    parts = {part.name: part for part in (*of_nodes.values(), *(table.part for table in tables))}

    queries = Queries(Templates(emulator, notes), notes)
    pipelines = Pipelines(project.folder, queries, values, parts, names, notes)
    for node, part in of_nodes.items():
        with notes.about(part.what, part.location):
            pipelines.add(node, part)

    # Where a test can stand depends on the edges, which are known by now.
    tests = DataTests(project, queries, configs, values, parts, notes)
    for node, part in of_nodes.items():
        if node.entry and node.is_enabled:
            tests.add_generic(part, node.dbt_call, node.entry.properties, node.entry.found)
    for table in tables:
        tests.add_generic(table.part, table.dbt_call, table.properties, table.found)
        tests.add_freshness(table)
    tests.add_singular()
    UnitTests(project, emulator, configs, values, notes).add_all(of_nodes)
    return Conversion(
        project=project,
        templates=queries.templates,
        parts=parts,
        connections=sources.connections,
        unfinished=tests.unfinished,
    )


def _part(node: Node, relation: Relation) -> Part:
    is_ephemeral = node.materialized == "ephemeral"
    return Part(
        what=str(node),
        location=node.start,
        relation=relation,
        folders=node.folders if node.kind == "model" else (f"{node.kind}s", *node.folders),
        is_ephemeral=is_ephemeral,
        is_incremental=node.materialized == "incremental",
        has_table=not is_ephemeral,
    )
