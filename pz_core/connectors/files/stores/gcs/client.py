"""A connection's client of Google's JSON API, and its errors as ours."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from pz_core.connectors.files.stores.gcs.failures import not_signed_in, refusal, unreachable
from pz_core.connectors.files.stores.gcs.key import service_account_key
from pz_core.connectors.files.stores.gcs.options import GcsOptions
from pz_core.connectors.files.stores.objects import failures
from pz_core.connectors.files.stores.objects.client import Bucket

_TOKEN_SERVER = "Google's server for signing in"


class GcsClient:
    scheme: ClassVar[str] = "gs"
    bucket_key: ClassVar[str] = "bucket"
    versions_follow_bytes: ClassVar[bool] = False

    def __init__(self, options: GcsOptions, project_dir: Path) -> None:
        self._options = options
        self._project_dir = project_dir
        self._lock = threading.Lock()
        self._api: Any = None

    @contextmanager
    def calling(self, bucket: str, address: str) -> Iterator[Bucket]:
        import requests
        import urllib3
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth import exceptions as auth
        from google.cloud.storage.exceptions import DataCorruption

        from pz_core.connectors.files.stores.gcs.bucket import GcsBucket, UnlikeGoogle

        options = self._options
        try:
            with self._lock:
                if self._api is None:
                    self._api = self._connect()
            yield GcsBucket(self._api.bucket(bucket))
        except GoogleAPICallError as error:
            raise refusal(options, int(error.code or 0), "", address) from None
        except DataCorruption:
            raise unreachable(options, "bytes were changed on the way") from None
        except (requests.JSONDecodeError, UnlikeGoogle):
            raise failures.refused(options.server, "unlike Google", address) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise unreachable(options, failures.network_fault(error) or failures.CUT) from None
        except auth.GoogleAuthError as error:
            if fault := failures.network_fault(error):
                raise failures.cannot_reach(_TOKEN_SERVER, fault, "check the network") from None
            if error.retryable:
                raise failures.busy(_TOKEN_SERVER, "with an error", address) from None
            code = re.search(r"\b(invalid|unauthorized|disabled)_[a-z]+", str(error))
            reason = f"it got no token ({code[0]})" if code else "it got no token"
            raise not_signed_in(options, reason) from None

    def _connect(self) -> Any:
        import google.auth
        from google.cloud.storage import Client
        from google.oauth2.service_account import Credentials

        options = self._options
        if options.auth == "adc":
            credentials, _ = google.auth.default()
        else:
            key = service_account_key(options, self._project_dir)
            try:
                credentials = Credentials.from_service_account_info(key)  # type: ignore[no-untyped-call]
            except (ValueError, TypeError):
                raise not_signed_in(options, "the key is damaged or incomplete") from None
        return Client(None, credentials, client_options={"api_endpoint": options.endpoint})
