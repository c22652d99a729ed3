"""Every public parameter and settings field has a description."""

import ast
import inspect
import itertools
import re
from dataclasses import fields

import pytest

import deepjury
from deepjury import DenoisingEncoder, Distortion, Heads, JuryClassifier, Noise, Recipe, TimeOrderedSplit, make_code


def list_described_names(docstring):
    """Return the names of a NumPy-style parameter list that are followed by an indented description."""
    entries = re.findall(r"^([\w, ]+) : .*\n    \S", inspect.cleandoc(docstring), re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")}


@pytest.mark.parametrize(
    "function",
    [JuryClassifier, JuryClassifier.fit, JuryClassifier.distill, DenoisingEncoder, TimeOrderedSplit, make_code],
)
def test_the_parameter_list_is_complete(function):
    assert set(inspect.signature(function).parameters) - {"self"} <= list_described_names(function.__doc__)


@pytest.mark.parametrize("owner", [JuryClassifier, DenoisingEncoder, deepjury], ids=lambda owner: owner.__name__)
def test_every_public_function_names_its_parameters(owner):
    names = deepjury.__all__ if owner is deepjury else [name for name in vars(owner) if not name.startswith("_")]
    functions = [getattr(owner, name) for name in names if inspect.isroutine(getattr(owner, name))]
    undescribed = [
        f"{function.__name__}({name})"
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind != parameter.VAR_KEYWORD
        if not re.search(rf"`{name}`|\b{name}(, \w+)* : |\({name}\b|, {name}\)", function.__doc__ or "")
    ]
    assert functions and undescribed == []


@pytest.mark.parametrize("settings_type", [Recipe, Noise, Distortion, Heads])
def test_every_settings_field_has_a_docstring(settings_type):
    statements = ast.parse(inspect.getsource(settings_type)).body[0].body
    described = [
        statement.target.id
        for statement, following in itertools.pairwise(statements)
        if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr)
    ]
    assert described == [field.name for field in fields(settings_type)]
