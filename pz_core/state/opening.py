"""Opens the state that project.yml asks for."""

from pz_core.project.loader import Project
from pz_core.state.local import LocalBackend
from pz_core.state.store import State


def open_state(project: Project) -> State:
    """Touches nothing until it is used."""
    return State(LocalBackend(project.work_dir / "state"), project.settings.name)
