import os
import socket
import subprocess
import threading
import time

import pytest

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.sftp import sessions, store, transfers
from support.increments import NEW_EVENTS, appending
from support.mirrors import MIRROR, mirror_of
from support.places import Place, Trial
from support.processes import wait_until
from support.projects import BIN, into, settings
from support.servers.sftp import PASSWORD, password_server

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("sftp")]

THREE = "select range as id from range(3)"
ONCE = {"retry": {"max_attempts": 1}}


@pytest.fixture
def trial(tmp_path, sftp_place):
    return Trial(tmp_path / "project", sftp_place)


@pytest.fixture
def reading(trial, sftp_folder):
    sftp_folder.put("t.csv", "id\n1\n")
    return trial.write(r=f"from {trial.source()}")


def sign_ins(server):
    return server.log().count("Accepted publickey")


class TestTheHostKey:
    def test_is_refused_if_unknown_until_the_line_in_the_hint_is_added(
        self, reading, openssh, tmp_path, monkeypatch
    ):
        monkeypatch.setenv("HOME", str(tmp_path))
        before = sign_ins(openssh)
        error = reading.connect(host_key_fingerprint=None).attempt().error
        assert (error.code, "is not known" in error.message) == ("PZ0310", True)
        assert sign_ins(openssh) == before
        _, line, _, pin = map(str.strip, error.hint.splitlines())
        assert line == f"[127.0.0.1]:{reading.place.proxy.port} {openssh.host_key()}"
        assert pin == f'host_key_fingerprint: "{openssh.fingerprints["ed25519"]}"'
        file = tmp_path / ".ssh/known_hosts"
        file.parent.mkdir()
        file.write_text(f"{line}\n")
        subprocess.run(["ssh-keygen", "-H", "-f", file], check=True, capture_output=True)
        assert "127.0.0.1" not in file.read_text()
        reading.run()

    def test_is_refused_if_it_has_changed_or_is_revoked(self, reading, openssh):
        def knowing(*lines):
            reading.write({"hosts": "\n".join(["@cert-authority * ssh-rsa x", "junk", *lines])})
            return reading.connect(host_key_fingerprint=None, known_hosts="hosts").attempt()

        own, other = openssh.host_key(), (openssh.folder / "usual.pub").read_text()
        before = sign_ins(openssh)
        assert "is not the one in hosts:3" in knowing(f"[127.0.0.*]:* {other}").error.message
        assert "is revoked in hosts:4" in knowing(f"* {own}", f"@revoked * {own}").error.message
        assert (
            "is not known" in knowing(f"*,![127.0.0.1]:* {own}", f"127.0.0.1 {own}").error.message
        )
        error = reading.connect(host_key_fingerprint="A" * 43).attempt().error
        assert "has no host key with the fingerprint" in error.message
        assert sign_ins(openssh) == before
        assert knowing(f"a,[127.0.0.1]:* {openssh.host_key('rsa')}").status == "success"

    def test_is_not_known_to_a_user_with_no_home(self, reading):
        reading.connect(host_key_fingerprint=None, known_hosts="~no-home/hosts")
        assert "is not known" in reading.attempt().error.message
        assert reading.connect(private_key_path="~no-home/key").attempt().error.code == "PZ0311"

    def test_may_be_any_of_the_servers(self, reading, openssh):
        bare = openssh.fingerprints["rsa"].removeprefix("SHA256:")
        reading.connect(host_key_fingerprint=bare).run()


def test_a_key_with_a_passphrase_and_one_that_cannot_be_used(reading, openssh):
    def connect(path, passphrase=None):
        return reading.connect(private_key_path=path, private_key_passphrase=passphrase)

    reading.write({"keys/k": (openssh.folder / "locked").read_text()})
    connect("keys/k", PASSWORD).run()
    assert "cannot open the private key" in connect("keys/k", "hunter22").attempt().error.message
    assert "cannot open the private key" in connect("keys/k").attempt().error.message
    assert "No such file" in connect("keys/none").attempt().error.message
    error = reading.connect(private_key_path=None, password="hunter22").attempt().error
    assert (error.message.endswith("takes no password"), error.hint) == (True, "it takes publickey")


def test_a_password_is_tried_once_and_only_on_the_right_server(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(store, "QUIET_SECONDS", 0)
    caplog.set_level("DEBUG", "pz_core")
    with password_server(tmp_path) as (connection, tried):
        trial = Trial(tmp_path / "project", Place(connection | {"root": "/in"}))
        trial.put(THREE, "replace")
        assert trial.get() == [(0,), (1,), (2,)]
        tried.clear()
        trial.write(other=into("u", THREE, "it"))
        errors = trial.connect(password="hunter22").attempt().errors
        assert [each.message.split(": ")[-1] for each in errors] == [
            "it does not accept the password"
        ] * 2
        trial.connect(host_key_fingerprint="A" * 43).attempt()
        assert tried == ["hunter22"]
    assert PASSWORD not in caplog.text


def test_a_server_that_is_silent_or_no_ssh_server_prints_no_traceback(reading):
    def answer_as_http():
        connection, _ = listening.accept()
        with connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listening:
        reading.connect(port=listening.getsockname()[1], connect_timeout_seconds=1, **ONCE)
        threading.Thread(target=answer_as_http, daemon=True).start()
        done = subprocess.run(
            [BIN / "pz", "run", "--all"], cwd=reading.root, capture_output=True, text=True
        )
        said = done.stdout + done.stderr
        assert ("no SSH server answers there" in said, "Traceback" in said) == (True, False)
        assert reading.attempt().error.message.endswith("it did not answer in time")


def test_without_posix_rename_a_file_is_added_but_never_replaced(trial, sftp_folder):
    trial.connect(**sftp_folder.connection("no_posix_rename"))
    trial.put(THREE, "replace")
    error = trial.refused("select 7 as id", "replace")
    assert (error.code, "in one step" in error.message) == ("PZ0313", True)
    assert (sftp_folder.keys(), trial.get()) == (["t/t.parquet"], [(0,), (1,), (2,)])
    assert trial.connect(**sftp_folder.connection("read_only")).refused(THREE).code == "PZ0311"


def test_a_write_that_the_server_fails_in_the_middle_is_not_published(tmp_path):
    """The file has its full size all the same, with a hole in it."""
    import asyncssh

    class FullForAMoment(asyncssh.SFTPServer):
        def write(self, file, offset, data):
            if offset == 2**15:
                raise asyncssh.SFTPFailure("no room")
            return super().write(file, offset, data)

    (tmp_path / "server").mkdir()
    with password_server(tmp_path / "server", FullForAMoment) as (connection, _):
        trial = Trial(tmp_path / "project", Place(connection))
        error = trial.refused("select md5(range::varchar) from range(5000)", format="csv")
    assert (error.code, error.message.endswith("no room")) == ("PZ0313", True)
    assert os.listdir(tmp_path / "server/t") == []  # noqa: PTH208


def test_requests_for_a_files_bytes_do_not_wait_for_each_other(trial, monkeypatch):
    """Counts how often the client turns from sending requests to waiting for answers."""
    import paramiko

    def noting(kind, function):
        def noted(*arguments):
            calls.append(kind)
            if kind == "s":
                time.sleep(0.002)  # As on a busy machine, where answers can overtake requests.
            return function(*arguments)

        return noted

    calls = []
    monkeypatch.setattr(paramiko.Channel, "send", noting("s", paramiko.Channel.send))
    monkeypatch.setattr(paramiko.SFTPClient, "_request", noting("w", paramiko.SFTPClient._request))
    monkeypatch.setattr(paramiko.Channel, "recv", noting("r", paramiko.Channel.recv))
    trial.put("select md5(range::varchar) as a from range(99000)", format="csv")
    assert "".join(calls).count("sr") < 30
    calls.clear()
    assert trial.get("count(*)") == [(99000,)]
    assert (calls.count("s") > 100, calls.count("w") < 30) == (True, True)


def test_a_drop_folder_that_may_not_be_listed_takes_appends(trial, sftp_folder):
    folder = sftp_folder.put("t/theirs.csv", "id\n1\n").parent
    folder.chmod(0o300)
    trial.write({"data/events.csv": "id\n1\n"})
    [warning] = trial.put(NEW_EVENTS, duplicates="accept").warnings
    assert "may have held rows" in warning.message
    assert trial.refused(THREE, "replace").code == "PZ0311"
    folder.chmod(0o700)
    assert len(sftp_folder.keys()) == 2


def test_links_are_followed_and_what_is_out_of_reach_is_warned_of(trial, sftp_folder):
    folder = sftp_folder.put("in/a/1.csv", "id\n1\n").parents[1]
    (folder / "a/2.csv").symlink_to(sftp_folder.put("elsewhere.csv", "id\n2\n"))
    (folder / "circle").symlink_to(folder)
    sftp_folder.put("shut/a/3.csv", "id\n3\n")
    closed = sftp_folder.put("shut/b/4.csv", "id\n4\n").parent
    closed.chmod(0)
    trial.write(a=f"from {trial.source('a', path='in/**')}")
    trial.write(b=f"from {trial.source('b', path='shut/*/*.csv')}")
    outcome = trial.run()
    closed.chmod(0o700)
    for name, rows, left_out in ("a", 2, "in/circle"), ("b", 1, "shut/b"):
        [warning] = outcome[f"src_it__{name}"].warnings
        assert (outcome[name].rows, f"{left_out} cannot be opened" in warning.message) == (
            rows,
            True,
        )

    (folder / os.fsdecode(b"caf\xe9.csv")).touch()
    assert "not UTF-8" in trial.attempt(["a"]).error.message


def test_a_position_does_not_pass_a_date_that_cannot_be_opened(trial, sftp_folder):
    def put(day):
        return sftp_folder.put(f"e/2026/01/0{day}/a.csv", f"day\n2026-01-0{day}\n").parent

    sync = {"mode": "incremental", "cursor": "day"}
    source = trial.source("e", path="e/{yyyy}/{MM}/{dd}/*.csv", sync=sync)
    old = put(1)
    put(4)
    trial.write(a=appending("t", f"from {source}")).run()
    closed = put(5)
    put(8)
    for folder in old, closed:
        folder.chmod(0)
    error = trial.attempt().error
    assert (error.code, "01/05 cannot be opened" in error.message) == ("PZ0311", True)
    closed.chmod(0o700)
    assert trial.run()["a"].rows == 2
    old.chmod(0o700)


def test_a_position_does_not_pass_a_month_whose_link_is_broken(trial, sftp_folder):
    volume = sftp_folder.put("volume/20/a.csv", "day\n2026-09-20\n").parents[1]
    august = sftp_folder.put("e/2026/08/01/a.csv", "day\n2026-08-01\n").parents[1]
    august.with_name("09").symlink_to(volume)
    sync = {"mode": "incremental", "cursor": "day"}
    source = trial.source("e", path="e/{yyyy}/{MM}/{dd}/*.csv", sync=sync)
    trial.write(a=appending("t", f"from {source}")).run()
    sftp_folder.put("e/2026/10/01/a.csv", "day\n2026-10-01\n")
    volume.rename(volume.with_name("away"))
    error = trial.attempt().error
    assert (error.code, "2026/09 cannot be opened" in error.message) == ("PZ0311", True)


def test_several_sources_download_at_once(trial, sftp_folder):
    for number in range(40):
        sftp_folder.put(f"in/{number}.csv", f"id\n{number}\n")
    names = ["a", "b", "c", "d"]
    trial.write(**{name: f"from {trial.source(name, path='in/*.csv')}" for name in names})
    outcome = trial.run()
    assert [outcome[name].rows for name in names] == [40] * 4


def test_a_file_where_a_glob_expects_a_folder_is_passed_over(tmp_path):
    """Unlike OpenSSH, this server does not answer "no such file" when asked to list a file."""
    import asyncssh

    class Failing(asyncssh.SFTPServer):
        def scandir(self, path):
            if not os.path.isdir(self.map_path(path)):  # noqa: PTH112
                raise asyncssh.SFTPFailure("no folder")
            return super().scandir(path)

    (tmp_path / "server/2026").mkdir(parents=True)
    (tmp_path / "server/2026/t.csv").write_text("id\n1\n")
    os.utime(tmp_path / "server/2026/t.csv", (0, 0))
    with password_server(tmp_path / "server", Failing) as (connection, _):
        assert Trial(tmp_path / "project", Place(connection)).get(path="{yyyy}/t.csv") == [(1,)]


def test_a_rewrite_within_the_second_of_the_listing_is_not_missed(trial, sftp_folder, monkeypatch):
    """The rewrite has the same size and time, so only a download that comes after it is right."""

    def put(text):
        os.utime(sftp_folder.put("t.csv", text), (second, second))

    def while_it_waits(stage, seconds):
        waits.append(seconds)
        put("id\n2\n")

    second, waits = int(time.time()) - 3600, []  # The server's clock may be behind.
    monkeypatch.setattr(store, "QUIET_SECONDS", 2)
    monkeypatch.setattr(Context, "sleep", while_it_waits)
    mirror = mirror_of(trial).read_with(MIRROR)
    put("id\n1\n")
    assert mirror.rows() == mirror.rows() == [(2,)]
    assert (len(waits), 0 < waits[0] <= 2) == (1, True)


def test_a_file_that_is_still_being_uploaded_is_not_read(reading, sftp_folder, monkeypatch):
    def after_a_change(*arguments):
        with (sftp_folder.path / "t.csv").open(modes.pop()) as file:
            file.write("2\n")
        download(*arguments)

    download, modes = transfers.download, ["w", "a"]
    monkeypatch.setattr(transfers, "download", after_a_change)
    reading.connect(retry={"max_attempts": 2, "base_delay": "1ms"})
    assert (reading.attempt().error.code, modes) == ("PZ0364", [])


def test_the_store_takes_no_size_and_time_for_proof(reading, sftp_folder):
    reading.write(settings(store="on"), r=into("t", f"from {reading.source()}"))
    for text in "id\n1\n", "id\n2\n":
        os.utime(sftp_folder.put("t.csv", text), (0, 0))
        reading.run()
    assert reading.output("t/*.csv") == [(2,)]


def test_only_old_uploads_are_swept_and_an_idle_session_is_closed(trial, sftp_folder, monkeypatch):
    def transports():
        return {each for each in threading.enumerate() if type(each).__name__ == "Transport"}

    monkeypatch.setattr(sessions, "_IDLE_SECONDS", 0.2)
    old, new = (sftp_folder.put(f"t/.pz-{digit * 32}.tmp", "") for digit in "01")
    os.utime(old, (0, 0))
    before = transports()
    trial.put(THREE)
    assert (old.exists(), new.exists()) == (False, True)
    wait_until(lambda: transports() <= before)
