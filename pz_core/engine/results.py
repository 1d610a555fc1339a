"""run_results.json."""

import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from pz_core.disk import write_text_atomically
from pz_core.engine.events import RunFinished, RunStarted

FILE_NAME = "run_results.json"
VERSION = 1


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_results(folder: Path, started: RunStarted, finished: RunFinished) -> None:
    document = {
        "version": VERSION,
        "runId": finished.run_id,
        "status": finished.status,
        "startedAt": timestamp(started.started_at),
        "finishedAt": timestamp(finished.finished_at),
        "nodes": [
            {
                "name": node.name,
                "kind": node.kind,
                "status": node.status,
                "rows": node.rows,
                "durationMs": node.duration_ms,
                "error": node.error and asdict(node.error),
            }
            for node in finished.nodes
        ],
    }
    write_text_atomically(folder / FILE_NAME, json.dumps(document, indent=2) + "\n")
