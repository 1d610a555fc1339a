"""Gets a request answered: signed, paced, tried again, and redirected only where it may go."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from http.client import responses
from itertools import count

from pz_core.connectors.api import Retry, Stage
from pz_core.connectors.http.credentials import Credentials
from pz_core.connectors.http.error_reports import Report
from pz_core.connectors.http.options import HttpOptions
from pz_core.connectors.http.pacing import Throttle, asked_wait, back_off, is_rate_limited
from pz_core.connectors.http.urls import is_listed, origin_of, resolved, shown
from pz_core.connectors.http.wire import Answer, Request, Wire
from pz_core.errors import Code, ConnectorError

_MOST_REDIRECTS = 10
_LONGEST_WAIT_SECONDS = 3600
_LONGEST_EXCERPT = 300
_MAY_REPORT = "may be reporting an error"


class Api:
    """What the threads of one connection share."""

    def __init__(self, options: HttpOptions) -> None:
        self.options = options
        self.credentials = Credentials(options)
        self.throttle = Throttle(options.rate_limit)

    @contextmanager
    def client(self, stage: Stage, retry: Retry | None = None) -> Iterator["Client"]:
        """No error that leaves the block holds a secret, and none is `transient`."""
        try:
            with closing(Wire(self.options, stage.raise_if_cancelled)) as wire:
                yield Client(self, wire, stage, retry or self.options.retry)
        except ConnectorError as error:
            problem, scrub = error.problems[0], self.credentials.scrub
            message, hint = scrub(problem.message), scrub(problem.hint)
            raise ConnectorError(problem.code, message, hint) from None


@dataclass(frozen=True)
class Client:
    api: Api
    wire: Wire
    stage: Stage
    retry: Retry

    def fetch(self, request: Request, *, writes: bool = False) -> Answer:
        """A successful answer, after any redirects."""
        for _ in range(_MOST_REDIRECTS + 1):
            answer = self.send(request)
            if 200 <= answer.status < 300:
                return answer
            if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
                raise self.refusal(answer)
            request = replace(request, url=resolved(request.url, answer.headers["location"]))
            if answer.status == 303 and not writes:
                request = replace(request, method="GET", body=None)
            elif answer.status < 307 and request.method != "GET":
                # Following it means a GET, whose success would pass for that of this request.
                message = f"{answer.request} was redirected to {shown(request.url)}"
                raise ConnectorError(Code.REFUSED, message, "correct `base_url` or `path`")
        message = f"{request} was redirected more than {_MOST_REDIRECTS} times"
        raise ConnectorError(Code.REFUSED, message, "check `path` and `auth`")

    def send(self, request: Request) -> Answer:
        """The answer of this very URL, whatever its status."""
        if not self._is_home(request):
            self._require_allowed(request)
            return self._persist(request, {})
        credentials = self.api.credentials
        signed, headers = credentials.sign(request, self._persist)
        answer = self._persist(signed, headers)
        if answer.status == 401 and credentials.discard(headers):
            answer = self._persist(*credentials.sign(request, self._persist))
        return replace(answer, request=request)

    def refusal(self, answer: Answer) -> ConnectorError:
        code, hint = Code.REFUSED, "check the request against the API's documentation"
        if _may_pass(answer):
            hint = "try later, raise `retry.max_attempts`, or set a `rate_limit`"
        elif answer.status in (401, 403):
            code, hint = Code.ACCESS_DENIED, "check `auth` and `headers`, and what they may access"
            if not self._is_home(answer.request):
                hint = "only the origin of `base_url` gets credentials; make this the `base_url`"
        elif answer.status == 404:
            code, hint = Code.NOT_FOUND, "check `base_url` and `path`"
        return ConnectorError(code, _status_of(answer) + self.excerpt(answer), hint)

    def heed(self, reports: Iterable[Report], subject: str, hint: str) -> None:
        """Fails on a certain report of an error. Of the others, the first is a warning."""
        for report in reports:
            if report.is_certain:
                message = f"{subject} reports an error{self._quoted(report.text)}"
                raise ConnectorError(Code.REFUSED, message, hint)
            if not any(_MAY_REPORT in warning.message for warning in self.stage.warnings):
                subject = self.api.credentials.scrub(subject)
                message = f"{subject} {_MAY_REPORT}{self._quoted(report.text)}"
                self.stage.warn(
                    Code.REFUSED, message, "if this is no failure, set errors_in_body: ignore"
                )

    def excerpt(self, answer: Answer) -> str:
        return self._quoted(answer.body[:100_000].decode(errors="replace"))

    def _quoted(self, text: str) -> str:
        # Scrubbed before it is cut, or the first half of a secret could be left.
        text = self.api.credentials.scrub(text, shortest=2)
        text = " ".join(text.split())[:_LONGEST_EXCERPT]
        return f": {''.join(filter(str.isprintable, text))}" if text else ""

    def _is_home(self, request: Request) -> bool:
        return origin_of(request.url) == origin_of(self.api.options.base_url)

    def _require_allowed(self, request: Request) -> None:
        options, origin = self.api.options, origin_of(request.url)
        is_secure = options.base_url.lower().startswith("https")
        if origin is None or (is_secure and origin.scheme != "https"):
            hint = f"links must be {'https' if is_secure else 'http or https'} URLs"
        elif not is_listed(origin, options.allow_hosts):
            hint = f"if you trust it, add {origin.host}:{origin.port} to `allow_hosts`"
        else:
            return
        message = f"the API points to {shown(request.url)}, outside the origin of `base_url`"
        raise ConnectorError(Code.REFUSED, message, hint)

    def _persist(self, request: Request, headers: dict[str, str]) -> Answer:
        """The first answer that is final, or else the last one."""
        for attempt in count(1):
            self.stage.raise_if_cancelled()
            if turn := self.api.throttle.book():
                self.stage.sleep(turn)
            is_last, asked = attempt >= self.retry.max_attempts, 0.0
            try:
                answer = self.wire.exchange(request, headers)
            except ConnectorError as error:
                if is_last or not error.transient:
                    raise
                reason = error.problems[0].message
            else:
                if is_last or not _may_pass(answer):
                    break
                reason = _status_of(answer)
                asked = asked_wait(answer)
            if asked > _LONGEST_WAIT_SECONDS:
                message = f"{reason}, and asks for a wait of {asked:,.0f} seconds"
                raise ConnectorError(Code.REFUSED, message, "run it again after that")
            self.stage.notify(f"tried again after: {self.api.credentials.scrub(reason)}")
            self.stage.sleep(max(asked, back_off(self.retry, attempt)))
        return answer


def _may_pass(answer: Answer) -> bool:
    return is_rate_limited(answer) or answer.status == 408 or answer.status >= 500


def _status_of(answer: Answer) -> str:
    return f"{answer.request} answered {answer.status} {responses.get(answer.status, '')}".strip()
