"""Sends a relation's rows as JSON, and says how far it got if a request fails."""

from pz_core import sql
from pz_core.connectors.api import Cancelled, Stage, strategy_of
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.json_text import write_json
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.write import HttpWriteOptions
from pz_core.connectors.http.sending.client import Client
from pz_core.connectors.http.writing.batches import HTTP_STRATEGIES
from pz_core.connectors.http.writing.write_reports import reports_after_write
from pz_core.errors import ConnectorError


def send_rows(client: Client, url: str, options: HttpWriteOptions, stage: Stage) -> None:
    total = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
    batcher = HTTP_STRATEGIES[strategy_of(options)](options, stage)
    # Every row is spelled before any is sent, so that a value which JSON lacks stops them all.
    folder = stage.scratch_file()
    folder.mkdir()
    [part] = write_json(stage, FileWriteOptions.model_construct(layout="ndjson"), folder, ())
    stage.before_commit()
    sent = 0
    with part.path.open("rb") as stream:
        rows = (line.strip() for line in stream if not line.isspace())
        for batch in batcher.batches(url, rows):
            try:
                _send(client, batch.request, options)
            except (ConnectorError, Cancelled) as error:
                progress = (
                    f"{sent:,} of {total:,} rows had gone out, not counting the "
                    f"{batch.row_count:,} in this request; another run sends them again"
                )
                if isinstance(error, Cancelled):
                    stage.notify(progress)
                    raise
                problem = error.problems[0]
                message = f"{problem.message}\n{progress}"
                raise ConnectorError(problem.code, message, problem.hint) from None
            sent += batch.row_count
            stage.meter.add(rows=batch.row_count, size=len(batch.request.body or b""))


def _send(client: Client, request: Request, options: HttpWriteOptions) -> None:
    answer = client.fetch(request, writes=True)
    if options.errors_in_body == "ignore":
        return
    reports = reports_after_write(request.body or b"", answer)
    hint = (
        "act on what the API says; it may have kept some rows of this request. "
        "If this is no failure, set errors_in_body: ignore"
    )
    client.heed(reports, f"the answer to {request}", hint)
