"""Gets a request answered: signed, paced, tried again, and redirected only where it may go."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import responses

from pz_core.connectors.api import Context, Retry, TryLater, with_retries
from pz_core.connectors.http.error_reports import Report
from pz_core.connectors.http.messages import Answer, Request
from pz_core.connectors.http.options.connection import HttpOptions
from pz_core.connectors.http.options.status_rules import StatusRule
from pz_core.connectors.http.sending.credentials import Credentials
from pz_core.connectors.http.sending.rate_limits import Pause, Throttle, asked_wait, is_rate_limited
from pz_core.connectors.http.sending.wire import Wire
from pz_core.connectors.http.urls import is_listed, origin_of, resolved, shown
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_MOST_REDIRECTS = 10
_LONGEST_EXCERPT = 300
_LONGEST_SCRUBBED_BYTES = 100_000
_REDIRECTS_THAT_KEEP_THE_METHOD = (307, 308)
_REDIRECTS = (301, 302, 303, *_REDIRECTS_THAT_KEEP_THE_METHOD)
_HOW_TO_IGNORE = "if this is no failure, set errors_in_body: ignore"


class Api:
    """What the threads of one connection share."""

    def __init__(self, options: HttpOptions) -> None:
        self.options = options
        self.credentials = Credentials(options)
        self.throttle = Throttle(options.rate_limit)

    @contextmanager
    def client(self, context: Context, retry: Retry | None = None) -> Iterator["Client"]:
        """A client for one read or write. No error that leaves the block holds a secret.

        None is `transient` either: its request has been tried again already, and the engine
        would repeat all those before it too.
        """
        try:
            with closing(Wire(self.options, context.stopping)) as wire:
                yield Client(self, wire, context, retry or self.options.retry)
        except ConnectorError as error:
            raise self.scrubbed(error, transient=False) from None

    def scrubbed(self, error: ConnectorError, *, transient: bool) -> ConnectorError:
        problem = error.problems[0]
        message = self.credentials.scrub(problem.message)
        hint = self.credentials.scrub(problem.hint)
        file = problem.file and self.credentials.scrub(problem.file)
        return ConnectorError(
            problem.code, message, hint, transient=transient, file=file, line=problem.line
        )


class Client(Frozen):
    """Makes the requests of one read or write."""

    api: Api
    wire: Wire
    context: Context
    retry: Retry
    rules: Sequence[StatusRule] = ()
    pause: Pause | None = None
    """Shared by the requests that are made at once."""

    def fetch(self, request: Request, *, writes: bool = False) -> Answer:
        """A successful answer, after any redirects."""
        answer = self.follow(request, writes=writes)
        if not answer.is_success:
            raise self.refusal(answer)
        return answer

    def follow(self, request: Request, *, writes: bool = False) -> Answer:
        """The answer after any redirects, whatever its status."""
        for _ in range(_MOST_REDIRECTS + 1):
            answer = self.send(request)
            if answer.status not in _REDIRECTS or "location" not in answer.headers:
                return answer
            has_body = request.method not in ("GET", "HEAD")
            request = replace(request, url=resolved(request.url, answer.headers["location"]))
            if answer.status == 303 and has_body and not writes:
                request = replace(request, method="GET", body=None)
            elif answer.status not in _REDIRECTS_THAT_KEEP_THE_METHOD and has_body:
                # Following it means a GET, whose success would pass for that of this request.
                message = f"{answer.request} was redirected to {shown(request.url)}"
                raise ConnectorError(Code.REFUSED, message, "correct `base_url` or `path`")
        message = f"{request} was redirected more than {_MOST_REDIRECTS} times"
        raise ConnectorError(Code.REFUSED, message, "check `path` and `auth`")

    def send(self, request: Request) -> Answer:
        """The answer of this very URL, whatever its status."""
        is_own = self._is_own_origin(request)
        if not is_own:
            self._require_allowed(request)
        exchange = self._exchange_signed if is_own else self._exchange_plain
        # Links are resolved against the answer's request, so it must not hold a key.
        return replace(self._with_retries(exchange, request), request=request)

    def refusal(self, answer: Answer) -> ConnectorError:
        """The error for an answer whose status is no success."""
        message = _status_of(answer) + self.excerpt(answer)
        if self._may_succeed_later(answer):
            hint = "try later, raise `retry.max_attempts`, or set a `rate_limit`"
            return ConnectorError(Code.REFUSED, message, hint)
        if rule := self.rule_for(answer):
            hint = "a rule in `on_status` takes this for permanent"
            if rule.action == "skip":
                hint = "`skip` passes over only a first page, in a read that has no position"
            return ConnectorError(Code.REFUSED, message, hint)
        if answer.status in (401, 403):
            if self._is_own_origin(answer.request):
                hint = "check `auth` and `headers`, and what they may access"
            else:
                hint = "only the origin of `base_url` gets credentials; make this the `base_url`"
            return ConnectorError(Code.ACCESS_DENIED, message, hint)
        if answer.status == 404:
            return ConnectorError(Code.NOT_FOUND, message, "check `base_url` and `path`")
        hint = "check the request against the API's documentation"
        return ConnectorError(Code.REFUSED, message, hint)

    def rule_for(self, answer: Answer) -> StatusRule | None:
        return next((rule for rule in self.rules if rule.matches(answer.status, answer.body)), None)

    def warn_once(self, code: str, message: str, hint: str) -> None:
        """Of the warnings with one hint, only the first counts: each parent may have the same."""
        if all(warning.hint != hint for warning in self.context.warnings):
            self.context.warn(code, self.api.credentials.scrub(message), hint)

    def heed(self, reports: Iterable[Report], subject: str, hint: str) -> None:
        """Fails on a certain report of an error. Of the others, the first is a warning."""
        for report in reports:
            if report.is_certain:
                message = f"{subject} reports an error{self._quoted(report.text)}"
                raise ConnectorError(Code.REFUSED, message, hint)
            message = f"{subject} may be reporting an error{self._quoted(report.text)}"
            self.warn_once(Code.REFUSED, message, _HOW_TO_IGNORE)

    def excerpt(self, answer: Answer) -> str:
        """The start of the body, to end a message with: a colon and the text, or nothing."""
        return self._quoted(answer.body[:_LONGEST_SCRUBBED_BYTES].decode(errors="replace"))

    def _quoted(self, text: str) -> str:
        # Scrubbed before it is cut, or the first half of a secret could be left.
        text = self.api.credentials.scrub(text, shortest=2)
        text = " ".join(text.split())[:_LONGEST_EXCERPT]
        return f": {''.join(filter(str.isprintable, text))}" if text else ""

    def _is_own_origin(self, request: Request) -> bool:
        return origin_of(request.url) == origin_of(self.api.options.base_url)

    def _require_allowed(self, request: Request) -> None:
        options = self.api.options
        origin = origin_of(request.url)
        is_secure = options.base_url.lower().startswith("https")
        if is_secure and (origin is None or origin.scheme != "https"):
            hint = "links must be https URLs"
        elif origin is None:
            hint = "links must be http or https URLs"
        elif not is_listed(origin, options.allow_hosts):
            hint = f"if you trust it, add {origin.host}:{origin.port} to `allow_hosts`"
        else:
            return
        message = f"the API points to {shown(request.url)}, outside the origin of `base_url`"
        raise ConnectorError(Code.REFUSED, message, hint)

    def _with_retries(self, exchange: Callable[[Request], Answer], request: Request) -> Answer:
        """The first answer that is final, or else the last one."""
        try:
            return with_retries(lambda: self._final(exchange(request)), self.retry, self.context)
        except _Busy as busy:
            return busy.answer

    def _exchange_plain(self, request: Request) -> Answer:
        self._wait_for_turn()
        return self._exchange(request)

    def _exchange_signed(self, request: Request, *, may_renew: bool = True) -> Answer:
        """It is signed after its wait, in which a token may have expired."""
        credentials = self.api.credentials
        self._wait_for_turn()
        signed = credentials.sign(request, self._send_sign_in, self.context)
        answer = self._exchange(signed.request)
        if credentials.discard_if_ended(signed.token, answer.status) and may_renew:
            return self._exchange_signed(request, may_renew=False)
        return answer

    def _send_sign_in(self, request: Request) -> Answer:
        client = replace(self, rules=())
        try:
            return client._with_retries(client._exchange_plain, request)
        except ConnectorError as error:  # Or each attempt of the signed request would repeat these.
            raise self.api.scrubbed(error, transient=False) from None

    def _wait_for_turn(self) -> None:
        self.context.raise_if_cancelled()
        if self.pause:
            self.pause.sit_out(self.context)
        if seconds := self.api.throttle.book():
            self.context.sleep(seconds)

    def _exchange(self, request: Request) -> Answer:
        """An error is scrubbed here, as it may become a notice."""
        try:
            return self.wire.exchange(request, self.context)
        except ConnectorError as error:
            raise self.api.scrubbed(error, transient=error.transient) from None

    def _final(self, answer: Answer) -> Answer:
        """Raises if the same request may succeed later."""
        if not self._may_succeed_later(answer):
            return answer
        seconds = self._wait_after(answer)
        if self.pause:
            self.pause.extend(seconds)
        raise _Busy(self.api.credentials.scrub(_status_of(answer)), answer, seconds)

    def _may_succeed_later(self, answer: Answer) -> bool:
        if rule := self.rule_for(answer):
            return rule.action == "transient"
        return is_rate_limited(answer) or answer.status == 408 or answer.status >= 500

    def _wait_after(self, answer: Answer) -> float:
        rule = self.rule_for(answer)
        by_rule = rule.retry_after.total_seconds() if rule and rule.retry_after else 0
        return asked_wait(answer, self.api.options.retry_after) or by_rule


class _Busy(TryLater):
    """An answer whose status says that the same request may succeed later."""

    def __init__(self, message: str, answer: Answer, seconds: float) -> None:
        super().__init__(Code.REFUSED, message, seconds=seconds)
        self.answer = answer


def _status_of(answer: Answer) -> str:
    return f"{answer.request} answered {answer.status} {responses.get(answer.status, '')}".strip()
