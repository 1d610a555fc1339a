import logging
import shutil

import pytest
from click.testing import CliRunner

from support.projects import REPO, Project

CONFIG = REPO / "pz_core/cli/templates/common/dot.sqlfluff"


class LintedProject(Project):
    """A project with the config of `pz init`, and sqlfluff's API and command line."""

    def lint(self, sql, fix=False, **overrides):
        """The outcome for `sql` as the pipeline `a`."""
        # Imported late, since collecting any other test would pay for it.
        from sqlfluff.core import FluffConfig, Linter

        self.write({"pipelines/a.sql": sql.encode()})
        config = FluffConfig.from_path(str(self.root), overrides=overrides)
        return Linter(config).lint_string(sql, str(self.root / "pipelines/a.sql"), fix=fix)

    def violations(self, sql, **overrides):
        return [each.check_tuple() for each in self.lint(sql, **overrides).get_violations()]


@pytest.fixture
def linted(tmp_path):
    project = LintedProject(tmp_path / "project")
    shutil.copy(CONFIG, project.root / ".sqlfluff")
    return project


@pytest.fixture
def sqlfluff(monkeypatch):
    """Runs the command line in a folder, and puts back the logging that it sets up."""
    from sqlfluff.cli.commands import cli

    logger = logging.getLogger("sqlfluff")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", logger.propagate)

    def run(folder, *arguments, stdin=None):
        monkeypatch.chdir(folder)
        logger.handlers.clear()
        return CliRunner().invoke(cli, arguments, input=stdin, catch_exceptions=False)

    return run
