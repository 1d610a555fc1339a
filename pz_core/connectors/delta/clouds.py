"""The driver's settings for each cloud. It has clients of its own, and uses none of ours."""

import json
from pathlib import Path

from pydantic import SecretStr

from pz_core.connectors.delta.options import DeltaOptions
from pz_core.connectors.files.stores.azure.options import AzureOptions
from pz_core.connectors.files.stores.gcs.key import service_account_key
from pz_core.connectors.files.stores.gcs.options import GcsOptions
from pz_core.connectors.files.stores.objects.client import CONNECT_SECONDS

Settings = dict[str, str | SecretStr | None]

_REQUEST_SECONDS = 180
_TIME_LIMITS: Settings = {
    "connect_timeout": f"{CONNECT_SECONDS}s",
    "timeout": f"{_REQUEST_SECONDS}s",
    "max_retries": "1",
    "retry_timeout": f"{_REQUEST_SECONDS}s",
}


def driver_settings(options: DeltaOptions, bucket: str, project_dir: Path) -> dict[str, str]:
    if options.cloud == "az":
        own = _for_azure(options.azure)
    elif options.cloud == "gs":
        own = _for_google(options.google, project_dir)
    else:
        own = _for_s3(options, bucket)
    return {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in (_TIME_LIMITS | own).items()
        if value
    }


def _for_s3(options: DeltaOptions, bucket: str) -> Settings:
    by_host = options.puts_in_host_name(bucket)
    # The driver does not put the bucket before a host that it is given.
    host = f"{bucket}.{options.endpoint}" if by_host else options.endpoint
    return {
        "aws_region": options.region,
        "aws_virtual_hosted_style_request": str(by_host).lower(),
        "allow_http": str(not options.use_ssl).lower(),
        # Of two writers of one version, the second must fail and not overwrite the first.
        "conditional_put": "etag",
        "aws_endpoint": f"{options.scheme}://{host}" if options.endpoint else None,
        "aws_access_key_id": options.access_key_id,
        "aws_secret_access_key": options.secret_access_key,
        "aws_session_token": options.session_token,
    }


def _for_azure(options: AzureOptions) -> Settings:
    account = options.account
    settings: Settings = {
        # It needs a name even where it only appends a signature to the endpoint.
        "azure_storage_account_name": account.name or "unnamed",
        "azure_storage_endpoint": account.url,
        "allow_http": str(account.url.startswith("http://")).lower(),
        "azure_storage_account_key": account.key,
        "azure_storage_sas_key": account.signature,
    }
    if options.auth in ("service_principal", "managed_identity"):
        settings["azure_client_id"] = options.client_id
    if options.auth == "service_principal":
        settings["azure_tenant_id"] = options.tenant_id
        settings["azure_client_secret"] = options.client_secret
    return settings


def _for_google(options: GcsOptions, project_dir: Path) -> Settings:
    settings: Settings = {
        "google_base_url": options.endpoint,
        "allow_http": str((options.endpoint or "").startswith("http://")).lower(),
    }
    if options.auth == "service_account":
        key = service_account_key(options, project_dir)
        settings["google_service_account_key"] = json.dumps(key)
    return settings
