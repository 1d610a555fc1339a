"""Everything that can be done with a project. The command line and Dagster both call these.

They get no further into pz_core than this package, `graph` and the events of a run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pz_core.compiler.compile import compile_project, compile_without_secrets
    from pz_core.connectors.api import ABSENT, digest
    from pz_core.engine.execution.meters import TaskProgress
    from pz_core.engine.request import Materialized, RunRequest
    from pz_core.engine.run import Run
    from pz_core.engine.staging.samples import all_redacted
    from pz_core.engine.workspace.manifest import write_manifest
    from pz_core.operations.catch_up import run_until_caught_up
    from pz_core.operations.cdc import SlotLine, drop_slot, slot_lines
    from pz_core.operations.clean import clean_store, clean_work_folder
    from pz_core.operations.compiling import compile_with_cache
    from pz_core.operations.connectors import (
        describe_connectors,
        entity_address,
        entity_addresses,
        entity_kind,
    )
    from pz_core.operations.diff import diff_against
    from pz_core.operations.differences import RowDifference
    from pz_core.operations.drift import prepare_accepting_shapes
    from pz_core.operations.fingerprints import fingerprint_sources
    from pz_core.operations.import_dbt import import_dbt_project
    from pz_core.operations.move_state import move_state_to_postgres
    from pz_core.operations.names import NodeNames, node_names, target_names
    from pz_core.operations.plan import describe_plan
    from pz_core.operations.positions import ChosenPositions, inspect_positions, repair_positions
    from pz_core.operations.preview import prepare_preview
    from pz_core.operations.query import Answer, query_results
    from pz_core.operations.retry import prepare_retry
    from pz_core.operations.review.report import PipelineDiff, Report, RowsDiff
    from pz_core.operations.run_values import with_vars
    from pz_core.operations.runs import prepare_run, run
    from pz_core.operations.schemas import editor_schemas
    from pz_core.operations.selection import select_with_git
    from pz_core.operations.unit_testing import run_unit_tests
    from pz_core.operations.unit_tests.outcomes import UnitTestFinished
    from pz_core.operations.validate import validate_project
    from pz_core.sql import Column
    from pz_core.state.location import local_state_warning
    from pz_core.state.records import Position

_HOMES = {
    "compile_project": "compiler.compile",
    "compile_without_secrets": "compiler.compile",
    "ABSENT": "connectors.api",
    "digest": "connectors.api",
    "TaskProgress": "engine.execution.meters",
    "Materialized": "engine.request",
    "RunRequest": "engine.request",
    "Run": "engine.run",
    "all_redacted": "engine.staging.samples",
    "write_manifest": "engine.workspace.manifest",
    "run_until_caught_up": "operations.catch_up",
    "SlotLine": "operations.cdc",
    "drop_slot": "operations.cdc",
    "slot_lines": "operations.cdc",
    "clean_store": "operations.clean",
    "clean_work_folder": "operations.clean",
    "compile_with_cache": "operations.compiling",
    "describe_connectors": "operations.connectors",
    "entity_address": "operations.connectors",
    "entity_addresses": "operations.connectors",
    "entity_kind": "operations.connectors",
    "diff_against": "operations.diff",
    "RowDifference": "operations.differences",
    "prepare_accepting_shapes": "operations.drift",
    "fingerprint_sources": "operations.fingerprints",
    "import_dbt_project": "operations.import_dbt",
    "move_state_to_postgres": "operations.move_state",
    "NodeNames": "operations.names",
    "node_names": "operations.names",
    "target_names": "operations.names",
    "describe_plan": "operations.plan",
    "ChosenPositions": "operations.positions",
    "inspect_positions": "operations.positions",
    "repair_positions": "operations.positions",
    "prepare_preview": "operations.preview",
    "Answer": "operations.query",
    "query_results": "operations.query",
    "prepare_retry": "operations.retry",
    "PipelineDiff": "operations.review.report",
    "Report": "operations.review.report",
    "RowsDiff": "operations.review.report",
    "with_vars": "operations.run_values",
    "prepare_run": "operations.runs",
    "run": "operations.runs",
    "editor_schemas": "operations.schemas",
    "select_with_git": "operations.selection",
    "run_unit_tests": "operations.unit_testing",
    "UnitTestFinished": "operations.unit_tests.outcomes",
    "validate_project": "operations.validate",
    "Column": "sql",
    "local_state_warning": "state.location",
    "Position": "state.records",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports a name when it is first used, so that a command loads only its own work."""
        if name not in _HOMES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module(f"pz_core.{_HOMES[name]}"), name)
