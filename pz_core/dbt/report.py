"""IMPORT.md, which keeps the list of what an import could not carry over."""

from collections.abc import Sequence

from pz_core.errors import Code, Problem

REPORT = "IMPORT.md"

_SECTIONS = {
    Code.LEFT_OUT: "Left out",
    Code.IMPORT_DIFFERS: "Carried over, with a difference",
    Code.SETTING_DROPPED: "Settings and macros that are not carried over",
}
_OPENING = """\
# Imported from dbt

Files and lines are those of the dbt project. What is left out is kept in `left_out/`. To bring a
pipeline back, mend it, and move it and its sidecar to the same place under `pipelines/`.

## In every imported project

- Look through the `vars` in project.yml, and the defaults in the templates, before you commit them.
  A secret is left behind only if its name or its form gives it away.
- Each template gives the SQL that it gave in dbt with the project's own vars and defaults.
  After you change one of those for the first time, look at `pz compile`.
- SQL runs in the time zone UTC. dbt used the zone of its machine or its server.
- A failed check holds back all that is below it, and its own table too. Only an incremental model
  and a snapshot's history have their new rows by then.
- `pz test` runs the unit tests, and `pz run` does not.
- An environment variable that is empty counts as not set, and so takes its default.
- pz doubles a quote in a var or a variable that stands within '...', so pass it undoubled.
- A column that is a bare NULL, with no cast, is VARCHAR in its table.
- A seed keeps the columns and types that it has now. They are in connections.yml.
- A table keeps the order of its columns, and a new one goes last. Drop it to get the query's order.
- A source that is a view over a file with a relative path fails. Give the view an absolute path.
- A unit test does not round a value that it is given to its column's DECIMAL.

## In every incremental model

- The column that a `watermark()` is compared with must be an integer, a decimal, a date or a
  timestamp. Text or a float fails each run, so cast it in a model above.
- A watermark never goes back. dbt's `max()` did when the newest row was corrected or deleted, so
  then use `pz state set`.
- With no `schema_policy` in its sink, a new column fails the run and a lost one does not.
"""


def report(problems: Sequence[Problem]) -> str:
    lines = [_OPENING]
    for code, heading in _SECTIONS.items():
        places: dict[tuple[str, str], list[str]] = {}
        for problem in problems:
            if problem.code == code:
                place = f"`{problem.file}:{problem.line}`"
                places.setdefault((problem.message, problem.hint), []).append(place)
        if places:
            lines.append(f"## {heading} ({code})\n")
        for (message, hint), listed in places.items():
            lines.append(f"- {', '.join(listed)}\n  - {message}\n  - To do: {hint}\n")
    return "\n".join(lines)
