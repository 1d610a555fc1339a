"""The architecture page names real files, and its walk is the order of a real run."""

import re
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pz_core
from support.manual import files_in
from support.projects import ORDERS, REPO

PAGE = REPO / "docs/architecture.md"
CORE = Path(pz_core.__file__).parent


def steps_of_the_walk():
    """Each as (file, function)."""
    walk = PAGE.read_text().split("\n## One row")[1].split("\n## ")[0]
    steps = re.findall(r"^\d+\. `([\w/]+\.py)`, `([\w.]+)`", walk, re.M)
    assert len(steps) == len(re.findall(r"^\d+\. ", walk, re.M))
    return [(str(CORE / file), function) for file, function in steps]


@contextmanager
def recorded_calls():
    """Those of this thread and of any that it starts, in order."""
    calls = []

    def record(frame, event, _argument):
        if event == "call":
            outermost_function, _, _ = frame.f_code.co_qualname.partition(".<locals>")
            calls.append((frame.f_code.co_filename, outermost_function))

    threading.setprofile(record)
    sys.setprofile(record)
    try:
        yield calls
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


def test_a_real_run_takes_the_steps_of_the_walk_in_order(make):
    project = make(dict(files_in(PAGE)))
    assert project.pz("run").exit_code == 0
    project.write({"data/orders.csv": ORDERS + "4,cat,40\n"})

    with recorded_calls() as calls:
        result = project.pz("run")

    assert "id from 4 to 4" in result.output
    position = 0
    for step in steps_of_the_walk():
        assert step in calls[position:]
        position = calls.index(step, position)


def test_the_walks_check_holds_back_a_row_as_the_page_says(make):
    project = make(dict(files_in(PAGE)))
    project.write({"data/orders.csv": ORDERS + "4,cat,\n"})
    assert project.attempt().having("skipped") == {"shop.order_log"}


def test_the_walk_comes_to_no_file_twice():
    files = [file for file, _ in steps_of_the_walk()]
    assert files
    assert len(set(files)) == len(files)


def test_every_path_on_the_page_exists():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", PAGE.read_text())
    assert paths
    assert [
        path for path in paths if not (CORE / path).exists() and not (REPO / path).exists()
    ] == []


def test_the_layout_has_every_part_of_the_core_and_of_the_engine():
    layout = PAGE.read_text().split("\n## Layout")[1].split("\n## ")[0]
    named = {CORE / path for path in re.findall(r"`([\w/.]+)`", layout)}
    parts = {*CORE.glob("[a-z]*"), *CORE.glob("engine/[a-z]*")} - {CORE / "py.typed"}
    assert parts - named == set()
