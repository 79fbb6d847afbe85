"""The structure of the source."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import grimp
import pytest
from sample_projects import ROOT


def test_there_are_no_import_cycles():
    graph = grimp.build_graph("portwright", cache_dir=None)
    # The package itself only re-exports, lazily.
    modules = graph.modules - {"portwright"}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules


@pytest.mark.slow
def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file.name)
    assert {name: found for name, found in files.items() if found[1:]} == {}
