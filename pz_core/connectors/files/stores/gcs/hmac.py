"""Google Cloud Storage through its XML API, which takes the requests of S3."""

from typing import Any, ClassVar

from pz_core.connectors.files.stores.gcs.failures import refusal, unreachable
from pz_core.connectors.files.stores.gcs.options import GcsOptions
from pz_core.connectors.files.stores.s3.bucket import Answer
from pz_core.connectors.files.stores.s3.client import S3Client
from pz_core.connectors.files.stores.s3.options import S3Options
from pz_core.errors import ConnectorError


class HmacClient(S3Client):
    scheme: ClassVar[str] = "gs"

    def __init__(self, options: GcsOptions) -> None:
        as_s3 = S3Options.model_construct(
            endpoint=options.server,
            use_ssl=not (options.endpoint or "").startswith("http://"),
            url_style="path",
            region="auto",
            access_key=options.key_id,
            secret_key=options.secret,
        )
        super().__init__(as_s3)
        self._own_options = options

    def _new_api(self) -> Any:
        api = super()._new_api()
        for operation in ("HeadObject", "GetObject"):
            api.meta.events.register(f"before-send.s3.{operation}", _ask_for_stored_bytes)
        return api

    def _refusal(self, answer: Answer, address: str) -> ConnectorError:
        return refusal(self._own_options, answer.status, answer.code, address)

    def _unreachable(self, reason: str) -> ConnectorError:
        return unreachable(self._own_options, reason)


def _ask_for_stored_bytes(request: Any, **_: object) -> None:
    """Or Google unpacks an object whose Content-Encoding is gzip, and gives no size for it."""
    request.headers["Accept-Encoding"] = "gzip"
