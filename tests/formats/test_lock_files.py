"""The requirements and pins that are read from each kind of lock file."""

import pytest
from sample_projects import write_files

from portwright.formats.projects import collect_requirements

UV = """
[[package]]
name = "own"
version = "1"
source = { editable = "." }
dependencies = [
  { name = "a", extra = ["x"] },
  { name = "b", version = "2", marker = "os_name == 'nt'" },
]
[[package]]
name = "a"
version = "1"
source = { registry = "https://example.org/simple" }
[[package]]
name = "b"
version = "2"
source = { registry = "https://example.org/simple" }
resolution-markers = ["os_name == 'nt'"]
[[package]]
name = "b"
version = "3"
source = { registry = "https://example.org/simple" }
"""
POETRY = """
[[package]]
name = "a"
version = "1"
dependencies = { b = "*", c = "*" }
[[package]]
name = "b"
version = "2"
markers = { main = "os_name == 'nt'" }
[[package]]
name = "c"
version = "3"
[[package]]
name = "tool"
version = "4"
groups = ["dev"]
[metadata]
"""
B = 'b==2; os_name == "nt"'


@pytest.mark.parametrize(
    ("name", "content", "requirements", "constraints"),
    [
        ("uv.lock", UV, ["a[x]", B], ["a==1", B]),
        ("poetry.lock", POETRY, ["a==1", B], ["a==1", B, "c==3"]),
        ("pylock.toml", '[[packages]]\nname = "a"\nversion = "1"', ["a==1"], []),
        ("Pipfile.lock", '{"default": {"a": {"version": "==1"}}}', ["a==1"], []),
    ],
    ids=["uv", "poetry", "pylock", "pipenv"],
)
def test_a_lock_file(tmp_path, name, content, requirements, constraints):
    wanted = collect_requirements([], [write_files(tmp_path, {name: content}) / name])
    assert list(map(str, wanted.requirements)) == requirements
    assert list(map(str, wanted.constraints)) == constraints
