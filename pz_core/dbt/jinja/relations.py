"""What `ref()` and `source()` stand for, in dbt and in the new project."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from pz_core.dbt.notes import NotCarried
from pz_core.dbt.reading.tags import Edit, edited
from pz_core.graph import source_name, staged
from pz_core.parsing.query import tokenize
from pz_core.project.references import Reference
from pz_core.sql import identifier

RELATION_MARK = re.compile(r"__pz_relation_(\d+)__")
NO_DATABASE_HINT = "a template in pz cannot ask a database or dbt; write the SQL that it gave"


class TableName(NamedTuple):
    """Where dbt has a table."""

    database: str
    schema: str
    name: str

    @property
    def folded(self) -> str:
        return str(self).lower()

    def __str__(self) -> str:
        return ".".join(map(identifier, self))


class Known:
    """An object of dbt's context, of which only some attributes are known, or none.

    Jinja looks up every name of a template at once, so this refuses only when it is used.
    """

    def __init__(self, label: str, /, **attributes: Any) -> None:
        self._label = label
        self.__dict__.update(attributes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("jinja_pass_arg", "unsafe_callable", "alters_data"):
            raise AttributeError(name)
        raise NotCarried(f"it uses {self._label}.{name}", NO_DATABASE_HINT)

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, str(name))

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotCarried(f"it uses {self._label}", NO_DATABASE_HINT)

    __call__ = __iter__ = _refuse

    def __bool__(self) -> bool:
        self._refuse()

    def __str__(self) -> str:
        self._refuse()


class Relation(Known):
    """As text it is a mark, which is replaced once a template's whole output is known."""

    def __init__(self, number: int, table: TableName, reference: Reference, call: str) -> None:
        super().__init__("a relation's attribute ")
        self.mark = f"__pz_relation_{number}__"
        self.dbt_table = table
        self.reference = reference
        self.call = call
        """How a pz template asks for it."""
        self.database, self.schema, self.name = table
        self.identifier = self.table = table.name

    @property
    def node(self) -> str:
        """The name of its pipeline or source in pz."""
        connection, name = self.reference
        return name if connection is None else source_name(connection, name)

    @property
    def staged(self) -> str:
        return staged(self.node)

    def render(self) -> str:
        return self.mark

    def include(self, **parts: bool) -> "Relation":
        """A project's own `ref` often leaves out the database, and still means this table."""
        if not all(is_kept for part, is_kept in parts.items() if part != "database"):
            raise NotCarried("it names a relation without its schema", "use a plain ref()")
        return self

    def __bool__(self) -> bool:
        return True

    __str__ = __repr__ = render


@dataclass
class Catalog:
    project: str
    refs: dict[tuple[str, str | None], Relation] = field(default_factory=dict)
    """By name and version."""
    sources: dict[tuple[str, str], Relation | NotCarried] = field(default_factory=dict)
    _relations: list[Relation] = field(default_factory=list)

    def add(self, table: TableName, reference: Reference, call: str = "") -> Relation:
        relation = Relation(len(self._relations), table, reference, call or str(reference))
        self._relations.append(relation)
        return relation

    def as_sql(self, output: str) -> str:
        """The output of a dbt template, with the names that pz has for its relations."""
        return RELATION_MARK.sub(lambda mark: self._marked(mark).staged, self._named(output))

    def as_template(self, output: str) -> str:
        """A pz template that gives `as_sql` of the output."""
        plain = re.sub(r"\{[{%#]", lambda opening: f"{{{{ {opening[0]!r} }}}}", self._named(output))
        return RELATION_MARK.sub(lambda mark: f"{{{{ {self._marked(mark).call} }}}}", plain)

    def _named(self, output: str) -> str:
        """Within a text, a relation is no table to read, but its name in dbt."""
        edits = []
        for token in tokenize(output):
            if token.text.startswith("'"):
                text = RELATION_MARK.sub(lambda mark: str(self._marked(mark).dbt_table), token.text)
                edits.append(Edit(token.start, token.end, text))
        return edited(output, edits)

    def _marked(self, mark: re.Match[str]) -> Relation:
        return self._relations[int(mark[1])]

    def ref(self, *names: str, version: Any = None, v: Any = None) -> Relation:
        *package, name = names
        if package not in ([], [self.project]):
            reason = f"it refs '{name}' of the package {package[0]}"
            raise NotCarried(reason, "copy that model into the dbt project, and import again")
        wanted = v if version is None else version
        found = self.refs.get((name, None if wanted is None else str(wanted)))
        if found is None:
            hint = "if that is a package's model, copy it into the dbt project, and import again"
            raise NotCarried(f"it refs '{name}', which the project does not have", hint)
        return found

    def source(self, source_name: str, table_name: str) -> Relation:
        found = self.sources.get((source_name, table_name))
        if found is None:
            reason = f"it reads the source {source_name}.{table_name}, which is not declared"
            raise NotCarried(reason, "declare it in the dbt project, and import again")
        if isinstance(found, NotCarried):
            raise NotCarried(found.reason, found.hint)
        return found
