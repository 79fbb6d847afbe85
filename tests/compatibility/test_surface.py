"""The released API, commands, settings, codes and JSON keys still exist. Additions are allowed."""

import ast
import builtins
import dataclasses
import inspect
import json
import runpy
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from run_cli import portwright as run_portwright

import portwright
from portwright.cli.output import render_report

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "v0_1_0/surface.json").read_text())
# The functions that described the release also describe the current code.
DESCRIBE = runpy.run_path(str(HERE / "write_fixtures.py"))


def positional(parameters):
    return [row for row in parameters if row["kind"] != "KEYWORD_ONLY"]


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_public_name_accepts_the_same_calls(name):
    assert name in portwright.__all__
    old, new = RELEASED["names"][name], DESCRIBE["describe_name"](name)
    for key, items in old.items():
        assert [item for item in items if item not in new[key]] == []
    if "parameters" in old:
        old_order = positional(old["parameters"])
        assert positional(new["parameters"])[: len(old_order)] == old_order
        added = [row for row in new["parameters"] if row not in old["parameters"]]
        assert [row for row in added if "default" not in row] == []


def assert_accepts_the_same(old, new):
    assert set(old["spellings"]) <= set(new["spellings"])
    assert set(old["choices"]) <= set(new["choices"])
    assert (new["is_flag"], new["default"]) == (old["is_flag"], old["default"])
    assert new["repeats"] or not old["repeats"]
    assert old["required"] or not new["required"]


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_accepts_the_same_arguments(name):
    old, new = RELEASED["commands"][name], DESCRIBE["describe_command"](name)
    options = {spelling: row for row in new["options"] for spelling in row["spellings"]}
    for option in old["options"]:
        assert_accepts_the_same(option, options[option["spellings"][0]])
    for position, argument in enumerate(old["arguments"]):
        assert_accepts_the_same(argument, new["arguments"][position])


def test_every_setting_keeps_its_default():
    assert RELEASED["settings"].items() <= DESCRIBE["describe_settings"]().items()


def test_every_finding_code_is_still_explained():
    codes = {entry["code"] for entry in portwright.explain_code().details["explanations"]}
    assert set(RELEASED["codes"]) - codes == set()


def test_the_json_report_keeps_its_keys():
    trial = portwright.Trial("3.12", "Wine", passed=True)
    report = portwright.Report(
        findings=(portwright.Finding("usage", "error", "Message.", "Hint."),),
        artifacts=(portwright.Artifact(Path("demo.whl"), (trial,)),),
        skipped=(portwright.Skipped("What", "Reason."),),
    )
    document = json.loads(render_report(report, "json"))
    objects = {
        "report": document,
        "finding": document["findings"][0],
        "artifact": document["artifacts"][0],
        "trial": document["artifacts"][0]["trials"][0],
        "skipped": document["skipped"][0],
    }
    assert document["schema"] == 1
    for name, keys in RELEASED["json_keys"].items():
        assert set(keys) - objects[name].keys() == set()


def annotations_of(value):
    if dataclasses.is_dataclass(value):
        return [field.type for field in dataclasses.fields(value)]
    if inspect.isclass(value):
        return value.__init__.__annotations__.values()
    return value.__annotations__.values() if inspect.isfunction(value) else []


def test_every_type_in_a_public_signature_is_public():
    used = {
        node.id
        for name in portwright.__all__
        for annotation in annotations_of(getattr(portwright, name))
        for node in ast.walk(ast.parse(annotation))
        if isinstance(node, ast.Name)
    }
    standard = {"Callable", "Iterable", "Literal", "Mapping", "Path", "Sequence", *dir(builtins)}
    standard.add("Generator")
    assert {"Progress", "Severity", "Sink", "StrPath"} <= used
    assert used - standard - set(portwright.__all__) == set()


def test_the_version():
    assert portwright.__version__ == version("portwright")
    assert run_portwright("--version").stdout == f"portwright {portwright.__version__}\n"


def test_importing_the_package_loads_nothing_else():
    code = "import sys; before = {*sys.modules}; import portwright; print(*{*sys.modules} - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "importlib.metadata" not in loaded
    others = [name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names]
    assert others == ["portwright"]
