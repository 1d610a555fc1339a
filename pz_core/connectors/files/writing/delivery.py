"""Names a write's files, and makes them visible."""

from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.protocol import Write
from pz_core.connectors.stage import Stage
from pz_core.sql import literal


def write_files(store: Store, request: Write[FileWriteOptions], stage: Stage) -> str:
    options = request.options
    suffix = f"-{request.token}" if options.strategy == "append" else ""
    folder = options.path or request.entity
    key = f"{folder}/{request.entity}{suffix}.{options.format}"
    if suffix and not stage.db.execute(f"FROM {stage.relation} LIMIT 1").fetchall():
        return store.address(folder)
    delimiter = options.delimiter or ("\t" if options.format == "tsv" else ",")
    how = {
        "parquet": "FORMAT parquet",
        "json": f"FORMAT json, ARRAY {options.layout == 'array'}",
    }.get(options.format, f"FORMAT csv, DELIMITER {literal(delimiter)}")
    with store.draft(key, request.token, stage) as draft:
        stage.db.execute(f"COPY {stage.relation} TO {literal(draft)} ({how})")
        stage.before_commit()
        store.publish(draft, key, stage)
    return store.address(key)


def written_pattern(entity: str, options: FileWriteOptions) -> str:
    """The file, or the glob of files, that holds what a sink has written."""
    suffix = "-*" if options.strategy == "append" else ""
    return f"{options.path or entity}/{entity}{suffix}.{options.format}"
