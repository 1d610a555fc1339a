"""The `pz` command: arguments in, events rendered."""

from pz_core.cli.app import main

__all__ = ["main"]
