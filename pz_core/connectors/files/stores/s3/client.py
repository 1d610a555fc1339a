"""A connection's boto3 client, and its errors as ours."""

import base64
import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

from pz_core.connectors.files.stores.objects.client import CONNECT_SECONDS, SILENCE_SECONDS
from pz_core.connectors.files.stores.objects.failures import (
    CUT,
    NO_ANSWER,
    NOBODY_THERE,
    refused,
    tls_fault,
)
from pz_core.connectors.files.stores.s3.bucket import Answer, S3Bucket, answer_of
from pz_core.connectors.files.stores.s3.failures import no_credentials, refusal, unreachable
from pz_core.connectors.files.stores.s3.options import S3Options
from pz_core.errors import Code, ConnectorError

_ALWAYS_ANSWERED = {
    "HeadObject": "ETag",
    "GetObject": "ETag",
    "PutObject": "ETag",
    "CreateMultipartUpload": "UploadId",
}


class _UnlikeS3(Exception):
    """A success that no store has reported, such as a proxy's page for signing in."""


class S3Client:
    scheme: ClassVar[str] = "s3"
    bucket_key: ClassVar[str] = "bucket"
    versions_follow_bytes: ClassVar[bool] = True

    def __init__(self, options: S3Options) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._api: Any = None

    @contextmanager
    def calling(self, bucket: str, address: str) -> Iterator[S3Bucket]:
        from botocore import exceptions as boto
        from urllib3.exceptions import HTTPError

        try:
            with self._lock:
                if self._api is None:
                    self._api = self._new_api()
            yield S3Bucket(self._api, bucket)
        except boto.ClientError as error:
            raise self._refusal(answer_of(error), address) from None
        except _UnlikeS3:
            raise refused(self._options.server, "unlike S3", address) from None
        except boto.SSLError as error:
            raise self._unreachable(tls_fault(error)) from None
        except (boto.ConnectTimeoutError, boto.ReadTimeoutError):
            raise self._unreachable(NO_ANSWER) from None
        except boto.ConnectionError:
            raise self._unreachable(NOBODY_THERE) from None
        except (boto.HTTPClientError, boto.IncompleteReadError, HTTPError):
            raise self._unreachable(CUT) from None
        except (
            boto.NoCredentialsError,
            boto.PartialCredentialsError,
            boto.CredentialRetrievalError,
            boto.ProfileNotFound,
            boto.SSOError,
            boto.TokenRetrievalError,
        ) as error:
            raise no_credentials(self._options, str(error)) from None
        except boto.BotoCoreError as error:
            hint = "check the connection's options and the AWS configuration"
            raise ConnectorError(Code.REFUSED, f"{address}: {error}", hint) from None

    def _new_api(self) -> Any:
        return _connect(self._options)

    def _refusal(self, answer: Answer, address: str) -> ConnectorError:
        return refusal(self._options, answer.status, answer.code, address)

    def _unreachable(self, reason: str) -> ConnectorError:
        return unreachable(self._options, reason)


@cache
def _loader() -> Any:
    """It keeps the description of S3's API, whose parsing is most of the time to make a client."""
    from botocore.loaders import create_loader

    return create_loader()


def _new_session() -> Any:
    """The default one is not safe to share between threads."""
    import boto3
    from botocore.session import Session

    core = Session()
    session = boto3.Session(botocore_session=core)
    core.register_component("data_loader", _loader())
    return session


def _connect(options: S3Options) -> Any:
    from botocore.config import Config

    secrets = {
        "aws_access_key_id": options.access_key,
        "aws_secret_access_key": options.secret_key,
        "aws_session_token": options.session_token,
    }
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENCE_SECONDS,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=32,
        s3={"addressing_style": "path" if options.url_style == "path" else "virtual"},
        # Many other stores reject the newer checksums. Uploads carry an MD5, which all accept.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    api = _new_session().client(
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
    api.meta.events.register("after-call.s3", _require_a_stores_answer)
    return api


def _require_a_stores_answer(http_response: Any, parsed: Any, model: Any, **_: object) -> None:
    """Or any web server that answers 200 would be taken to have stored a file."""
    field = _ALWAYS_ANSWERED.get(model.name)
    if field and http_response.status_code < 300 and field not in parsed:
        raise _UnlikeS3


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """Have the server check the bytes that it gets. Managed transfers have no option for this."""
    body = params["Body"]  # botocore has made a stream of it by now.
    checksum = hashlib.md5(body.read(), usedforsecurity=False).digest()
    body.seek(0)
    params["ContentMD5"] = base64.b64encode(checksum).decode()
