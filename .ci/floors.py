"""Prints constraints for the oldest version of each dependency that pyproject.toml allows.

Every other package is capped at its pin in constraints.txt, so a new release changes nothing.
"""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

HERE = Path(__file__).parent


def floors() -> list[str]:
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]
    written = list(project["dependencies"])
    for extra, requirements in project["optional-dependencies"].items():
        if extra not in ("all", "dev"):
            written += requirements
    pins = []
    for requirement in map(Requirement, written):
        oldest = [each.version for each in requirement.specifier if each.operator == ">="]
        if not oldest:
            sys.exit(f"{requirement} has no floor: give it one with >=")
        pins.append(f"{requirement.name}=={oldest[0]}")
    return pins


def caps() -> list[str]:
    return (HERE / "constraints.txt").read_text().replace("==", "<=").splitlines()


if __name__ == "__main__":
    sys.stdout.write("\n".join([*floors(), *caps(), ""]))
