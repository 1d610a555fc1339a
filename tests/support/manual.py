"""The manual's pages, and the project files that they show."""

import re

from support.projects import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]


def files_in(page):
    """Each block that opens with a comment which names its path, as (path, text)."""
    return re.findall(
        r"```(?:sql|yaml)\n(?:--|#) ([\w/]+\.(?:sql|yml))\n(.*?)```", page.read_text(), re.S
    )
