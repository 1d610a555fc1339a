import gzip
import json
import logging
import ssl
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partialmethod
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest

from support.certificates import AUTHORITY, write_certificate
from support.increments import NEW_EVENTS
from support.places import Place, Trial
from support.projects import settings
from support.proxy import serving
from support.servers.azure import ACCOUNT, KEY, azurite_server, new_container

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("azureblob")]

THREE = "select range as id from range(3)"
ROWS = [(0,), (1,), (2,)]
CLIENT_SECRET = "s3cr@t~of-the-application"


@pytest.fixture
def trial(tmp_path, azureblob_place):
    return Trial(tmp_path / "project", azureblob_place)


def signed(container, permission):
    """Connection options with a shared access signature, and the secret part of that."""
    from azure.storage.blob import generate_container_sas

    expiry = datetime.now(UTC) + timedelta(hours=1)
    query = generate_container_sas(
        ACCOUNT, container.name, KEY, permission=permission, expiry=expiry
    )
    text = f"BlobEndpoint={container.endpoint}/;SharedAccessSignature={query}"
    options = {"auth": "connection_string", "connection_string": text, "endpoint": None}
    return options, query.partition("sig=")[2][:20]


def test_pipelinezs_options_name_a_container_for_each_entity(trial, container):
    text = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={container.endpoint};"
    trial.connect(auth="connection_string", connection_string=text, endpoint=None, root=None)
    trial.put(THREE, "replace", container=container.name, path="out", format="csv")
    assert container.keys() == ["out/t.csv"]
    assert trial.get(container=container.name, path="out/*.csv", scheme="abfss") == ROWS


def test_a_signature_needs_only_its_rights_and_is_in_no_log(trial, container, caplog):
    caplog.set_level(logging.DEBUG)
    writer, secret = signed(container, "cw")
    trial.connect(**writer).write({"data/events.csv": "id\n1\n"})
    [warning] = trial.put(NEW_EVENTS, duplicates="accept").warnings
    assert "may have held rows" in warning.message
    error = trial.refused(THREE, "replace")
    assert (error.code, len(container.keys())) == ("PZ0311", 1)
    delta = trial.connect(**container.deltalake_connection() | writer).refused(THREE)
    assert delta.code == "PZ0311"
    assert "comp=list" in caplog.text
    assert secret not in caplog.text + error.render() + delta.render()
    assert secret.encode() not in trial.artifacts()
    trial.connect(**container.deltalake_connection() | signed(container, "rcwdl")[0]).put(THREE)


def test_folders_of_data_lake_storage_are_no_files_and_gzip_is_unpacked_once(trial, container):
    from azure.storage.blob import ContentSettings

    for folder in "lake/in", "lake/in/k=1":
        container.put(folder, b"", metadata={"hdi_isfolder": "true"})
    packed = ContentSettings(content_encoding="gzip")
    container.put("lake/in/k=1/a.csv", gzip.compress(b"id\n7\n"), content_settings=packed)
    assert trial.get(path="in") == [(7, 1)]


def test_a_listing_goes_on_past_its_first_page(trial, container, monkeypatch):
    from azure.storage.blob import ContainerClient

    for n in range(3):
        container.put(f"lake/in/{n}/{n}.csv", f"id\n{n}\n")
        container.put(f"lake/in/0/{n}.tsv", f"id\n{n}\n")
    for name in "walk_blobs", "list_blobs":
        small = partialmethod(getattr(ContainerClient, name), results_per_page=1)
        monkeypatch.setattr(ContainerClient, name, small)
    assert trial.get(path="in/*/*.csv") == trial.get(path="in/**/*.tsv") == ROWS


def test_a_stored_source_does_not_stand_in_for_another_accounts(trial, container):
    def connect(url):
        text = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={url}"
        return trial.connect(auth="connection_string", connection_string=text, endpoint=None)

    container.put("lake/t.csv", "id\n1\n")
    connect(container.endpoint).write(settings(store="on"), r=f"from {trial.source(path='t.csv')}")
    trial.run()
    assert connect(f"{container.endpoint}2").attempt(["r"]).status == "failed"


def test_a_delta_table_that_still_holds_the_result_is_not_written_again(trial, container):
    # The driver lists its files without letting other threads run, such as the proxy's.
    direct = container.client.url.removesuffix(f"/{container.name}")
    trial.connect(**container.deltalake_connection() | {"endpoint": direct})
    trial.write(settings(store="on")).put(THREE, "replace")
    assert trial.run()["it.t"].reused


def test_a_key_that_is_no_base64_is_named(trial):
    assert trial.connect(account_key="x").refused(THREE).message.endswith("key is not Base64")


@contextmanager
def token_server(folder):
    """It answers as Microsoft Entra ID does, with a token that Azurite takes."""
    import jwt

    class Answers(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            below = f"{url}/tenant/oauth2/v2.0"
            endpoints = {"token_endpoint": f"{below}/token", "authorization_endpoint": f"{below}/a"}
            self.send(200, endpoints | {"issuer": f"{url}/tenant/v2.0"})

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            if (form["client_id"], form["client_secret"]) != ("app", CLIENT_SECRET):
                said = f"AADSTS7000215: Invalid client secret provided for {form['client_id']}."
                return self.send(401, {"error": "invalid_client", "error_description": said})
            now = int(datetime.now(UTC).timestamp())
            claims = {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
            claims |= {"iss": "https://sts.windows.net/tenant/", "aud": "https://storage.azure.com"}
            token = jwt.encode(claims, "Azurite checks no token's signature")
            return self.send(200, {"access_token": token, "expires_in": 3600})

        def send(self, status, value):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(json.dumps(value))))
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Answers)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "public.crt", folder / "private.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    url = f"https://localhost:{server.server_port}"
    with serving(server):
        yield url


def test_a_service_principal_signs_in_over_tls(tmp_path, monkeypatch, caplog):
    certificate, key = write_certificate(tmp_path)
    authority = str(tmp_path / "authority.pem")
    AUTHORITY.cert_pem.write_to_path(authority)
    for name in "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE":
        monkeypatch.setenv(name, authority)
    tls = "--oauth", "basic", "--cert", certificate, "--key", key
    with azurite_server(tmp_path, *tls) as port, token_server(tmp_path) as entra:
        for name in "AZURE_AUTHORITY_HOST", "AZURE_STORAGE_AUTHORITY_HOST":
            monkeypatch.setenv(name, entra)
        endpoint = f"https://localhost:{port}/{ACCOUNT}"
        with new_container(endpoint) as client:
            root = f"az://{client.container_name}"
        principal = {"tenant_id": "tenant", "client_id": "app", "client_secret": CLIENT_SECRET}
        principal |= {"auth": "service_principal", "account_name": ACCOUNT, "endpoint": endpoint}
        caplog.set_level(logging.DEBUG)
        for connector in "azureblob", "deltalake":
            place = Place({"connector": connector, "root": f"{root}/{connector}"} | principal)
            trial = Trial(tmp_path / connector, place)
            trial.put(THREE)
            assert trial.get() == ROWS
            error = trial.connect(client_secret="hunter22").refused(THREE)
            assert (error.code, "it got no token" in error.message) == ("PZ0311", True)
            wrong_name = trial.connect(endpoint=endpoint.replace("localhost", "127.0.0.1"))
            assert wrong_name.refused(THREE).code == "PZ0310"
    assert "of-the-application" not in caplog.text
    assert "hunter22" not in caplog.text
