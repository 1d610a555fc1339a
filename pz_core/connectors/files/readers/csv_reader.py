"""Python's CSV reader, for fields as long as a record may be.

`csv.reader` refuses a field of over 128 KB, and `csv.field_size_limit` would raise that for the
user's code too. The limit belongs to an instance of the C module behind `csv`, so this makes a
second instance, which nothing else can import, and raises the limit there.
"""

from collections.abc import Callable, Iterator
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from pz_core.connectors.files.readers.local_file import MAX_RECORD_BYTES


def _own_instance() -> ModuleType:
    spec = find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_RECORD_BYTES)
    return module


_csv = _own_instance()

csv_reader: Callable[..., Iterator[list[str]]] = _csv.reader
"""Takes the arguments of `csv.reader`."""
CsvError: type[Exception] = _csv.Error
"""What it raises in place of `csv.Error`."""
