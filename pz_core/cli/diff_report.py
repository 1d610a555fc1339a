"""Words a diff's report, for a terminal or as Markdown."""

from collections.abc import Iterator, Sequence
from textwrap import indent

import click

from pz_core import markdown
from pz_core.cli.differences import difference_cells, plain
from pz_core.cli.output import NOUNS, printable, styled_problem, table
from pz_core.errors import Problem, counted
from pz_core.operations import PipelineDiff, Report, RowsDiff

_MOST_COLUMNS = 8
_CHANGES = {
    "added": "is new",
    "removed": "is removed",
    "changed": "is changed",
    "downstream": "is below a change",
}


class Terminal:
    """`name` and `cell` take any text, and `table` and `section` what those have given."""

    def name(self, text: str) -> str:
        return printable(text).replace("\n", "\\n")

    def cell(self, value: str | None) -> str:
        return plain(value)

    def problem(self, problem: Problem, label: str) -> str:
        return styled_problem(problem, label, "red" if label == "error" else "yellow")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        return indent("\n".join(table([header, *rows])), "  ")

    def section(self, title: str, lines: Sequence[str], blocks: Sequence[str] = ()) -> str:
        body = [indent(text, "  ") for text in (*lines, *blocks)]
        return "\n".join([click.style(title, bold=True), *body])


class Markdown(Terminal):
    """Names and values stand in code spans, where a forge makes no link or mention of them."""

    def name(self, text: str) -> str:
        return markdown.code(printable(text))

    def cell(self, value: str | None) -> str:
        return markdown.code(None) if value is None else self.name(plain(value))

    def problem(self, problem: Problem, label: str) -> str:
        return markdown.code_block(printable(problem.render(label)))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        return markdown.table_of_markup(header, rows)

    def section(self, title: str, lines: Sequence[str], blocks: Sequence[str] = ()) -> str:
        items = "\n".join(f"- {line}" for line in lines)
        return "\n\n".join(filter(None, [f"### {title}", items, *blocks]))


def report_blocks(report: Report, style: Terminal) -> Iterator[str]:
    against = f"{style.name(report.against)} ({report.commit[:7]})"
    errors = [style.problem(problem, "error") for problem in report.errors]
    yield style.section(f"Against {against}: {_summary(report)}", [], errors)
    for pipeline in report.pipelines:
        if pipeline.notes or not pipeline.is_the_same or pipeline.change in ("added", "removed"):
            yield _pipeline(pipeline, style)
    same = [
        f"{style.name(each.name)} ({counted(each.rows.after, 'row')})"
        for each in report.pipelines
        if each.is_the_same and each.rows and each.rows.after
    ]
    if same:
        yield style.section("The same columns and rows", [", ".join(same)])
    if report.failing_checks:
        yield style.section("Checks that begin to fail", [], list(_failing_checks(report, style)))
    if report.other_changes:
        lines = [
            f"the {NOUNS[each.kind]} {style.name(each.name)} {_CHANGES[each.change]}"
            for each in report.other_changes
        ]
        yield style.section("Other changes", lines)
    if report.notes:
        yield style.section("Notes", list(map(style.name, report.notes)))


def _summary(report: Report) -> str:
    if not (report.pipelines or report.other_changes or report.failing_checks):
        return "no change to compare"
    compared = [each for each in report.pipelines if each.rows]
    differing = sum(not each.is_the_same for each in compared)
    parts = [f"differences in {differing} of {counted(len(report.pipelines), 'affected pipeline')}"]
    if lacking := len(report.pipelines) - len(compared):
        parts.append(f"{lacking} not compared")
    if empty := sum(1 for each in compared if each.rows and not each.rows.before + each.rows.after):
        parts.append(f"{empty} with no rows")
    if report.failing_checks:
        parts.append(counted(len(report.failing_checks), "newly failing check"))
    return ", ".join(parts)


def _pipeline(pipeline: PipelineDiff, style: Terminal) -> str:
    lines = list(_column_lines(pipeline, style))
    blocks = [style.problem(problem, "error") for problem in pipeline.errors]
    if rows := pipeline.rows:
        lines += _row_lines(rows, style)
        if rows.samples:
            blocks.append(_samples(rows, style))
    lines += [f"note: {style.name(note)}" for note in pipeline.notes]
    return style.section(f"{style.name(pipeline.name)} {_CHANGES[pipeline.change]}", lines, blocks)


def _column_lines(pipeline: PipelineDiff, style: Terminal) -> Iterator[str]:
    by_verb: dict[str, list[str]] = {"added": [], "removed": [], "retyped": []}
    for column in pipeline.columns:
        types = [style.name(type_) for type_ in (column.before, column.after) if type_]
        verb = "retyped"
        if len(types) == 1:
            verb = "added" if column.after else "removed"
        by_verb[verb].append(f"{style.name(column.name)} {' → '.join(types)}")
    return (f"columns {verb}: {', '.join(each)}" for verb, each in by_verb.items() if each)


def _row_lines(rows: RowsDiff, style: Terminal) -> Iterator[str]:
    line = f"rows: {rows.before:,} → {rows.after:,}; {rows.added:,} added, {rows.removed:,} removed"
    if rows.key:
        yield f"{line}, {rows.changed:,} changed, by {', '.join(map(style.name, rows.key))}"
    else:
        yield f"{line}, as whole rows"
    if rows.changed_by_column:
        counts = rows.changed_by_column.items()
        yield "changed: " + ", ".join(f"{style.name(c)} in {counted(n, 'row')}" for c, n in counts)


def _samples(rows: RowsDiff, style: Terminal) -> str:
    """Of a wide table, the key and the changed columns are shown first."""
    wanted = dict.fromkeys([*rows.key, *rows.changed_by_column, *rows.columns])
    shown = list(wanted)[:_MOST_COLUMNS] if rows.key else list(wanted)
    indexes = [index for index, name in enumerate(rows.columns) if name in shown]
    lines = []
    for row in rows.samples:
        cells = difference_cells(row, "{} → {}", style.cell)
        lines.append([row.kind, *(cells[index] for index in indexes)])
    return style.table(["", *(style.name(rows.columns[index]) for index in indexes)], lines)


def _failing_checks(report: Report, style: Terminal) -> Iterator[str]:
    for check in report.failing_checks:
        is_warning = check.severity == "warn" and check.violations is not None
        yield style.problem(check.problem, "warning" if is_warning else "error")
        if sample := check.sample:
            rows = [list(map(style.cell, row)) for row in sample.rows]
            yield style.table(list(map(style.name, sample.columns)), rows)
