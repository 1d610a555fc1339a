"""Every released name is still exported, with each of its members and parameters.

public_names_1.json is what `described` gave for the release of format 1. public_names_2.json has
the documented names and parameters that came with format_5. Never regenerate one: add another.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import pydantic
import pytest

import pz_core
import pz_dagster

MADE_BY_PZ_ALONE = (pz_core.Run, pz_core.Graph, pz_core.Node)
"""Their constructors take types that are not exported."""


def described():
    """The parameters of each exported name and of its members; None for what is not called."""
    found = {}
    for package in (pz_core, pz_dagster):
        for name in package.__all__:
            exported, label = getattr(package, name), f"{package.__name__}.{name}"
            is_ours = inspect.isclass(exported) and issubclass(exported, MADE_BY_PZ_ALONE)
            found[label] = None if is_ours else parameters(exported)
            if not inspect.isclass(exported):
                continue
            for member in members(exported):
                found[f"{label}.{member}"] = parameters(getattr(exported, member, None))
    return found


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("pz_")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    if issubclass(kind, pydantic.BaseModel):
        names = (names - set(dir(pydantic.BaseModel))) | set(kind.model_fields)
    return sorted(name for name in names if not name.startswith("_"))


def parameters(function):
    """Each parameter as `name`, or as `name=` if a caller may leave it out."""
    is_model = inspect.isclass(function) and issubclass(function, pydantic.BaseModel)
    if is_model or not callable(function):
        return None
    listed = {"positional": [], "keywords": []}
    for each in inspect.signature(function).parameters.values():
        name = each.name if each.default is each.empty else f"{each.name}="
        listed["keywords" if each.kind == each.KEYWORD_ONLY else "positional"].append(name)
    return listed


@pytest.fixture(scope="module")
def present():
    return described()


@pytest.fixture(params=["public_names_1.json", "public_names_2.json"])
def released(request):
    return json.loads(Path(__file__).with_name(request.param).read_text())


def test_no_released_name_is_gone(released, present):
    assert released.keys() - present.keys() == set()


def test_each_released_call_still_fits(released, present):
    for name, old in released.items():
        if old is None:
            continue
        new = present[name]
        assert new["positional"][: len(old["positional"])] == old["positional"], name
        assert set(old["keywords"]) <= set(new["keywords"]), name
        added = {*new["positional"], *new["keywords"]} - {*old["positional"], *old["keywords"]}
        assert all(parameter.endswith("=") for parameter in added), name
