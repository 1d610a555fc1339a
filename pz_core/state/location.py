"""Opens the state that project.yml asks for."""

import os

from pz_core.connectors.registry import build_connector
from pz_core.errors import Code, Problem, PzError
from pz_core.project.loader import Project
from pz_core.state.local import LocalBackend
from pz_core.state.state import State

_SHORT_LIVED_HOSTS = {
    "KUBERNETES_SERVICE_HOST": "Kubernetes",
    "ECS_CONTAINER_METADATA_URI_V4": "ECS",
    "AWS_LAMBDA_FUNCTION_NAME": "Lambda",
    "AWS_BATCH_JOB_ID": "AWS Batch",
    "K_SERVICE": "Cloud Run",
    "CLOUD_RUN_JOB": "Cloud Run",
    "CONTAINER_APP_NAME": "Azure Container Apps",
    "DAGSTER_CLOUD_DEPLOYMENT_NAME": "Dagster+",
    "DYNO": "Heroku",
}


def open_state(project: Project) -> State:
    """Touches nothing until it is used."""
    settings = project.settings.state
    if settings.connection is None:
        return local_state(project)
    from pz_core.state.postgres import PostgresBackend  # Its driver is an extra.

    options = build_connector(project, settings.connection).options
    return State(PostgresBackend(options, settings.schema_name, project.root), _owner(project))


def local_state(project: Project) -> State:
    return State(LocalBackend(project.work_dir / "state"), _owner(project))


def _owner(project: Project) -> str:
    """What the rows and locks are kept under. No project has an @ in its name."""
    name = project.settings.name
    return name if project.is_default else f"{name}@{project.target_name}"


def local_state_warning(project: Project, host: str | None = None) -> Problem | None:
    """For positions that are kept on `host`, by default on this one if it looks short-lived."""
    settings = project.settings.state
    host = host or _short_lived_host()
    if host is None or settings.connection or settings.durable:
        return None
    return project.settings.at("state").problem(
        Code.FRAGILE_STATE,
        f"positions are kept in {project.work_dir}, which under {host} the next run may not see",
        "write `state: { backend: postgres, connection: <name> }`, or for a folder that lasts "
        "and that every run shares, `state: { durable: true }`",
    )


def _short_lived_host() -> str | None:
    return next((host for name, host in _SHORT_LIVED_HOSTS.items() if name in os.environ), None)


def require_moved(project: Project, state: State) -> None:
    """Refuse to start afresh in Postgres while positions are kept locally."""
    if (
        project.settings.state.connection
        and local_state(project).positions()
        and not state.history()
    ):
        message = (
            f"the positions are in {project.work_dir / 'state'}, and not in {state.backend.label}"
        )
        hint = "run `pz state migrate`, or remove that folder to load everything again"
        raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))
