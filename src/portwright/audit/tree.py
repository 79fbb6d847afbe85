"""Converting load graphs to the trees that `audit --tree` shows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from portwright.loader.files import BinaryFile
from portwright.loader.graph import LoadEdge, LoadGraph

_MAX_DEPTH = 50


def _node(edge: LoadEdge) -> dict[str, Any]:
    return {
        "name": edge.need.name,
        "path": edge.file.path if edge.file else None,
        "from": edge.supplier,
        "missing": edge.missing,
        "lacks": list(edge.missing_symbols),
        "delayed": edge.need.delayed,
        "weak": edge.need.weak,
        "needs": [],
    }


def dependency_trees(graphs: Iterable[LoadGraph]) -> list[dict[str, Any]]:
    """Return a tree for each graph. A file's dependencies are listed only where it first occurs."""
    shown = set[BinaryFile]()
    roots = []

    def below(
        file: BinaryFile, edges: dict[BinaryFile, list[LoadEdge]], depth: int
    ) -> list[dict[str, Any]]:
        shown.add(file)
        nodes = [(edge, _node(edge)) for edge in edges.get(file, ())]
        for edge, node in nodes:
            if edge.file and edge.file not in shown and depth < _MAX_DEPTH:
                node["needs"] = below(edge.file, edges, depth + 1)
        return [node for _, node in nodes]

    for graph in graphs:
        edges: dict[BinaryFile, list[LoadEdge]] = {}
        for edge in graph.edges:
            edges.setdefault(edge.parent, []).append(edge)
        roots.append({"path": graph.root.path, "needs": below(graph.root, edges, 0)})
    return roots
