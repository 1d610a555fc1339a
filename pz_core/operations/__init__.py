"""Everything that can be done with a project. The command line and Dagster both call these.

They get no further into pz_core than this package, `graph` and the events of a run.
"""

from pz_core.compiler.compile import compile_project, compile_without_secrets
from pz_core.connectors.api import ABSENT, digest
from pz_core.engine.request import Materialized, RunRequest
from pz_core.engine.run import Run
from pz_core.engine.staging.samples import all_redacted
from pz_core.engine.workspace.manifest import write_manifest
from pz_core.operations.catch_up import run_until_caught_up
from pz_core.operations.cdc import SlotLine, drop_slot, slot_lines
from pz_core.operations.clean import clean_store, clean_work_folder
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
from pz_core.operations.import_dbt import import_dbt
from pz_core.operations.move_state import move_state_to_postgres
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

__all__ = [
    "ABSENT",
    "Answer",
    "ChosenPositions",
    "Column",
    "Materialized",
    "PipelineDiff",
    "Position",
    "Report",
    "RowDifference",
    "RowsDiff",
    "Run",
    "RunRequest",
    "SlotLine",
    "UnitTestFinished",
    "all_redacted",
    "clean_store",
    "clean_work_folder",
    "compile_project",
    "compile_without_secrets",
    "describe_connectors",
    "describe_plan",
    "diff_against",
    "digest",
    "drop_slot",
    "editor_schemas",
    "entity_address",
    "entity_addresses",
    "entity_kind",
    "fingerprint_sources",
    "import_dbt",
    "inspect_positions",
    "local_state_warning",
    "move_state_to_postgres",
    "prepare_accepting_shapes",
    "prepare_preview",
    "prepare_retry",
    "prepare_run",
    "query_results",
    "repair_positions",
    "run",
    "run_unit_tests",
    "run_until_caught_up",
    "select_with_git",
    "slot_lines",
    "validate_project",
    "with_vars",
    "write_manifest",
]
