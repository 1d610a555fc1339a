"""Commits a test's project, whatever the machine's own git settings are."""

import os
import subprocess

GIT_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


def git(folder, *arguments):
    command = ["git", "-C", folder, *arguments]
    return subprocess.check_output(command, env=os.environ | GIT_SETTINGS, text=True)


def commit(project, top=None):
    """To `main`, in a repository whose top is by default the project's folder."""
    top = top or project.root
    if not (top / ".git").exists():
        git(top, "init", "-q", "-b", "main", "--template=")
    git(top, "add", "--all", "--", ":!*.pz/*")
    git(top, "commit", "-qm", "change")
    return project


def add_submodule(project, other, path):
    git(project.root, "init", "-q", "-b", "main")
    git(
        project.root, "-c", "protocol.file.allow=always", "submodule", "-q", "add", other.root, path
    )
