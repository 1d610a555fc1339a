"""What sqlfluff loads at each start, whichever templater is in use."""

from collections.abc import Iterator
from typing import Any

from pluggy import HookimplMarker
from sqlfluff.core import FluffConfig, SQLTemplaterError
from sqlfluff.core.plugin import plugin_base_name
from sqlfluff.core.templaters import JinjaTemplater, RawTemplater, TemplatedFile

Outcome = tuple[TemplatedFile, list[SQLTemplaterError]]
# sqlfluff's own marker is annotated as taking no options.
hookimpl = HookimplMarker(plugin_base_name)


class PzTemplater(RawTemplater):
    """Not a kind of JinjaTemplater, since the rule JJ01 edits the tags of those."""

    name = "pz"

    def process(
        self, *, in_str: str, fname: str, config: FluffConfig | None = None, formatter: Any = None
    ) -> Outcome:
        # Imported here, so that those who use another templater do not wait for it.
        from pz_core.linting.templater import template_file

        return template_file(in_str, fname, config or FluffConfig.from_kwargs(dialect="duckdb"))

    def __eq__(self, other: object) -> bool:
        """sqlfluff warns when a file's templater does not equal the one that it is given to."""
        return isinstance(other, PzTemplater | JinjaUnlessPz)


class JinjaUnlessPz(JinjaTemplater):
    """sqlfluff's default templater, which passes on the files whose own config asks for `pz`.

    sqlfluff picks one templater for a whole run, by the config of the working directory. Without
    this class, it would take pipelines for plain Jinja when it is run from above their project.
    """

    def process_with_variants(
        self, *, in_str: str, fname: str, config: FluffConfig | None = None, formatter: Any = None
    ) -> Iterator[Outcome]:
        process = super().process_with_variants
        if config is not None and config.get("templater") == PzTemplater.name:
            process = PzTemplater().process_with_variants
        return process(in_str=in_str, fname=fname, config=config, formatter=formatter)


@hookimpl(trylast=True)  # Of two templaters with one name, sqlfluff takes the last.
def get_templaters() -> list[type[RawTemplater]]:
    return [PzTemplater, JinjaUnlessPz]
