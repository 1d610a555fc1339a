"""The compiled project on disk, for people and tools to read. Runs never depend on it."""

import json
from pathlib import Path
from typing import Any

from pz_core.compiler.graph import CheckNode, EntityNode, Graph, Node, PipelineNode, SinkNode
from pz_core.disk import write_text_atomically

VERSION = 1


def write_manifest(graph: Graph) -> Path:
    target = graph.project.work_dir / "target"
    compiled = target / "compiled"
    compiled.mkdir(parents=True, exist_ok=True)
    texts = {f"{node.name}.sql": node.query.shown + "\n" for node in graph.all(PipelineNode)}
    for stale in compiled.glob("*.sql"):
        if stale.name not in texts:
            stale.unlink(missing_ok=True)
    for name, text in texts.items():
        (compiled / name).write_text(text, encoding="utf-8")
    nodes = [_describe(node) for node in graph.nodes.values()]
    document = {"version": VERSION, "project": graph.name, "nodes": nodes}
    write_text_atomically(target / "manifest.json", json.dumps(document, indent=2) + "\n")
    return target


def _describe(node: Node) -> dict[str, Any]:
    """Entity options are left out: they may come from the environment."""
    entry: dict[str, Any] = {
        "name": node.name,
        "kind": node.kind,
        "file": node.location.file,
        "line": node.location.line,
        "dependsOn": node.upstream,
    }
    if isinstance(node, PipelineNode):
        entry |= {"materialization": node.materialization, "tags": node.tags}
    if isinstance(node, CheckNode):
        entry |= {"blocking": node.blocking, "severity": node.severity}
    if isinstance(node, EntityNode):
        entry |= {"connection": node.connection, "entity": node.entity}
    if isinstance(node, SinkNode):
        entry |= {"strategy": node.options.strategy}
    return entry
