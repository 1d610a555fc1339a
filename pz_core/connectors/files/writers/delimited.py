"""Writes CSV and TSV, in which every value is its full text."""

from collections.abc import Sequence
from pathlib import Path

from pz_core.connectors.api import Stage
from pz_core.connectors.files.options import usual_delimiter
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.parts import Part, Split, copy
from pz_core.sql import literal


def write_delimited(
    stage: Stage, options: FileWriteOptions, folder: Path, by: Sequence[str]
) -> list[Part]:
    delimiter = options.delimiter or usual_delimiter(options.format)
    how = f"FORMAT csv, DELIMITER {literal(delimiter)}, HEADER {literal(options.header)}"
    return copy(stage, f"FROM {stage.relation}", how, folder, Split(by, options.dated_folder))
