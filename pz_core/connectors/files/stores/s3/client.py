"""A connection's boto3 client, and its errors as ours."""

import base64
import hashlib
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pz_core.connectors.files.stores.s3.failures import no_credentials, refusal, unreachable
from pz_core.connectors.files.stores.s3.options import CONNECT_SECONDS, S3Options
from pz_core.errors import Code, ConnectorError

_SILENCE_SECONDS = 60


class Client:
    def __init__(self, options: S3Options) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._api: Any = None

    @contextmanager
    def calling(self, address: str) -> Iterator[Any]:
        """The boto3 client, for calls that concern `address`."""
        from botocore import exceptions as boto
        from urllib3.exceptions import HTTPError

        options = self._options
        try:
            with self._lock:
                if self._api is None:
                    self._api = _connect(options)
            yield self._api
        except boto.ClientError as error:
            status, code = answer_of(error)
            raise refusal(options, status, code, address) from None
        except boto.SSLError as error:
            reason = re.search(r"certificate verify failed[^(]*", str(error))
            raise unreachable(options, reason[0].strip() if reason else "TLS failed") from None
        except (boto.ConnectTimeoutError, boto.ReadTimeoutError):
            raise unreachable(options, "it did not answer in time") from None
        except boto.ConnectionError:
            raise unreachable(options, "no such host, or nothing listens there") from None
        except (boto.HTTPClientError, boto.IncompleteReadError, HTTPError):
            raise unreachable(options, "the connection was cut") from None
        except (
            boto.NoCredentialsError,
            boto.PartialCredentialsError,
            boto.CredentialRetrievalError,
            boto.ProfileNotFound,
            boto.SSOError,
            boto.TokenRetrievalError,
        ) as error:
            raise no_credentials(options, str(error)) from None
        except boto.BotoCoreError as error:
            hint = "check the connection's options and the AWS configuration"
            raise ConnectorError(Code.REFUSED, f"{address}: {error}", hint) from None


class Answer(NamedTuple):
    status: int
    code: str
    """Such as NoSuchBucket. Empty if the answer has none, as that to a HEAD never does."""


def answer_of(error: Any) -> Answer:
    """What the server said, from a `ClientError`."""
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = error.response.get("Error", {}).get("Code") or ""
    if code == str(status):  # botocore's stand-in for a missing code.
        code = ""
    return Answer(status, code)


def _connect(options: S3Options) -> Any:
    import boto3
    from botocore.config import Config

    secrets = {
        "aws_access_key_id": options.access_key,
        "aws_secret_access_key": options.secret_key,
        "aws_session_token": options.session_token,
    }
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=_SILENCE_SECONDS,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=32,
        s3={"addressing_style": "path" if options.url_style == "path" else "virtual"},
        # Many other stores reject the newer checksums. Uploads carry an MD5, which all accept.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # The default session is not safe to share between threads.
    api = boto3.Session().client(
        "s3",
        region_name=options.region,
        use_ssl=options.use_ssl,
        endpoint_url=f"{options.scheme}://{options.endpoint}" if options.endpoint else None,
        config=config,
        **{name: secret.get_secret_value() for name, secret in secrets.items() if secret},
    )

    def name_a_region(response: Any, **_: object) -> None:
        """Give a redirect a region if it names none, or botocore would ask for it without end."""
        if response is None:
            return
        http_response, parsed = response
        if http_response.status_code in (301, 302, 307):
            headers = parsed.get("ResponseMetadata", {}).get("HTTPHeaders", {})
            headers.setdefault("x-amz-bucket-region", options.region)

    api.meta.events.register_first("needs-retry.s3", name_a_region)
    for operation in ("PutObject", "UploadPart"):
        api.meta.events.register_last(f"before-parameter-build.s3.{operation}", _add_md5)
    return api


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """Have the server check the bytes that it gets. Managed transfers have no option for this."""
    body = params["Body"]  # botocore has made a stream of it by now.
    checksum = hashlib.md5(body.read(), usedforsecurity=False).digest()
    body.seek(0)
    params["ContentMD5"] = base64.b64encode(checksum).decode()
