"""Load graphs as trees, for showing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from portwright.loader.files import File
from portwright.loader.graph import Link, LoadGraph

_MAX_DEPTH = 50


def _node(link: Link) -> dict[str, Any]:
    return {
        "name": link.need.name,
        "path": link.file.path if link.file else None,
        "from": link.supplier,
        "missing": link.missing,
        "lacks": list(link.lacking),
        "delayed": link.need.delayed,
        "needs": [],
    }


def trees(graphs: Iterable[LoadGraph]) -> list[dict[str, Any]]:
    """What a file needs is listed only where it first occurs."""
    shown, roots = set[File](), []

    def below(file: File, links: dict[File, list[Link]], depth: int) -> list[dict[str, Any]]:
        shown.add(file)
        nodes = [(link, _node(link)) for link in links.get(file, ())]
        for link, node in nodes:
            if link.file and link.file not in shown and depth < _MAX_DEPTH:
                node["needs"] = below(link.file, links, depth + 1)
        return [node for _, node in nodes]

    for graph in graphs:
        links: dict[File, list[Link]] = {}
        for link in graph.links:
            links.setdefault(link.parent, []).append(link)
        roots.append({"path": graph.root.path, "needs": below(graph.root, links, 0)})
    return roots
