import ast
import re
import tomllib
from typing import get_args

import pytest
from run_cli import portwright, report
from sample_projects import ROOT

from portwright.ecosystem.known_errors import Stage, known_errors
from portwright.model.codes import catalogue

SOURCES = [ast.parse(path.read_text()) for path in (ROOT / "src").rglob("*.py")]
NODES = [node for tree in SOURCES for node in ast.walk(tree)]


def texts(node):
    return {
        n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and isinstance(n.value, str)
    }


def given_as_code(node):
    """The expressions of a node that end up as a finding's code."""
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        yield from node.args[: name in ("Finding", "Failure", "verdict.add")]
        yield from (k.value for k in node.keywords if k.arg == "code" and name == "replace")
    elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "code":
        yield node.value
    elif (
        isinstance(node, ast.Return)
        and isinstance(node.value, ast.Tuple)
        and len(node.value.elts) == 3
    ):
        yield node.value.elts[0]


@pytest.mark.slow
def test_every_code_has_an_entry_and_every_entry_a_use():
    used = {text for node in NODES for given in given_as_code(node) for text in texts(given)}
    assert {text for text in used if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", text)} <= set(
        catalogue()
    )
    in_data = {error.code for stage in get_args(Stage) for error in known_errors(stage)}
    uploads = tomllib.loads((ROOT / "src/portwright/publish/upload_errors.toml").read_text())
    in_data |= {error["code"] for error in uploads["errors"]}
    assert in_data <= set(catalogue())
    assert set(catalogue()) <= in_data | {text for tree in SOURCES for text in texts(tree)}


@pytest.mark.slow
def test_explain():
    assert "add_dll_directory" in portwright("explain", "off-search-path").stdout
    assert all(f"  {code} " in portwright("explain").stdout for code in ("missing-dll", "usage"))
    for args in (["explain", "mising-dll"], ["audit", ".", "--ignore", "mising-dll"]):
        answer = report(*args)
        assert (answer["exit"], answer["findings"][0]["hint"]) == (2, "Did you mean missing-dll?")
