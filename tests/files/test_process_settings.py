"""Reading and writing files changes no setting of the user's process, and depends on none."""

import csv
import json
import subprocess
import sys
import warnings

import pytest

from pz_core.connectors.files.readers.csv_reader import CsvError, csv_reader
from support.projects import into
from support.reading import edited, parquet, workbook

LONG = "x" * 200_000

RUN_AND_COMPARE = """
import csv, decimal, json, locale, logging, os, sys, warnings

# What a library sets as it is imported is not ours.
import duckdb, openpyxl, pyarrow.parquet, xlsxwriter


def settings():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "csv": [csv.field_size_limit(), csv.list_dialects()],
        "warnings": repr(warnings.filters),
        "loggers": {
            logger.name: repr((logger.level, logger.filters, logger.disabled))
            for logger in loggers
            if isinstance(logger, logging.Logger)
            and (logger.level or logger.filters or logger.disabled)
        },
        "locale": locale.setlocale(locale.LC_ALL),
        "environment": dict(os.environ),
        # The engine's threads start with a copy of the default context.
        "decimal": repr((decimal.getcontext(), decimal.DefaultContext)),
    }


before = settings()
import pz_core

*_, finished = pz_core.run(pz_core.compile_project(sys.argv[1], {}))
after = settings()
changed = [name for name in before if before[name] != after[name]]
print(json.dumps({"errors": [str(n.error) for n in finished.nodes if n.error], "changed": changed}))
"""


def with_unknown_extension(content):
    extension = b'<extLst><ext uri="{0}"/></extLst></worksheet>'
    return edited(content, "xl/worksheets/sheet1.xml", b"</worksheet>", extension)


def with_no_default_style(content):
    style = b'<cellStyle name="Normal" xfId="0" builtinId="0" hidden="0"'
    return edited(content, "xl/styles.xml", style, b"<ignored")


def test_a_run_leaves_the_process_as_it_was(make):
    files = {
        "csv": f"n,text\n1,{LONG}\n".encode(),
        "json": b'{"n": 1, "text": "x"}\n',
        "parquet": parquet(n=[1], text=["x"]),
        "xlsx": with_unknown_extension(workbook(s=[["n", "text"], [1, "x"]])),
    }
    project = make({f"data/t.{name}": content for name, content in files.items()})
    for name in files:
        source = f"{{{{ source('raw', '{name}', path: 't.{name}') }}}}"
        query = f"select n * 100000000000000000 as n, length(text) as length from {source}"
        project.write({f"pipelines/to_{name}.sql": into(f"{name}_copy", query, format=name)})
    command = [sys.executable, "-c", RUN_AND_COMPARE, project.root]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    assert json.loads(done.stdout) == {"errors": [], "changed": []}
    assert len(project.files()) == len(files)


def test_our_csv_reader_has_a_field_limit_of_its_own():
    """It is a second instance of the private module `_csv`. This fails if that stops working."""
    assert list(csv_reader([LONG])) == [[LONG]]
    with pytest.raises(csv.Error, match="field limit"):
        list(csv.reader([LONG]))
    with pytest.raises(CsvError, match="end of data"):
        list(csv_reader(['"open'], strict=True))


def test_a_long_field_is_read_and_a_fault_below_it_has_its_line(read):
    assert read(f'a,b\n1,"{LONG}\n{LONG}"\n').rows == [("1", f"{LONG}\n{LONG}")]
    assert read.error(f"a,b\n1,{LONG}\n2,x\n3,x,x\n").line == 4
    assert read.error(f'a,b\n1,x\n2,"{LONG}\n').line == 3


@pytest.mark.parametrize("oddity", [with_unknown_extension, with_no_default_style])
def test_a_workbook_is_read_where_warnings_are_errors(read, oddity):
    content = oddity(workbook(s=[["n"], [1]]))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert read(content, "t.xlsx").rows == [("1",)]
