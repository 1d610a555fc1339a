"""The compiled project on disk, for people and tools to read. Runs never depend on it."""

import io
import json
import os
from pathlib import Path
from typing import Any

from pz_core.disk import write_text_atomically
from pz_core.graph import CheckNode, EntityNode, Graph, Node, PipelineNode, SinkNode

VERSION = 1


def write_manifest(graph: Graph) -> Path:
    target = graph.project.work_dir / "target"
    compiled = target / "compiled"
    compiled.mkdir(parents=True, exist_ok=True)
    texts = {f"{node.name}.sql": node.query.shown + "\n" for node in graph.all(PipelineNode)}
    present = {entry.name: entry for entry in os.scandir(compiled) if entry.name.endswith(".sql")}
    for stale in present.keys() - texts.keys():
        (compiled / stale).unlink(missing_ok=True)
    for name, text in texts.items():
        content = text.encode()
        if name not in present or not _holds(present[name], content):
            (compiled / name).write_bytes(content)
    # A node a line: json's quick encoder cannot indent.
    nodes = ",\n".join(json.dumps(_describe(node)) for node in graph.nodes.values())
    opening = f'"version": {VERSION}, "project": {json.dumps(graph.name)}'
    manifest = f'{{{opening}, "nodes": [\n{nodes}\n]}}\n'
    file = target / "manifest.json"
    if not (file.exists() and _holds(file, manifest.encode())):
        write_text_atomically(file, manifest)
    return target


def _holds(file: os.PathLike[str], content: bytes) -> bool:
    with io.FileIO(file) as stream:
        return stream.readall() == content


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
        entry |= {"strategy": node.strategy.name}
    return entry
