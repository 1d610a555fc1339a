"""Which authority a database's certificate must come from, and the error if it does not."""

from contextlib import suppress
from pathlib import Path

from pz_core.connectors.databases.options import ServerOptions
from pz_core.errors import Code, ConnectorError


def trusts_system(options: ServerOptions, project_dir: Path) -> bool:
    """Whether `ssl_root_cert` means this machine's authorities, and no file named `system`."""
    return options.ssl_root_cert == "system" and not (project_dir / "system").is_file()


def authority_file(options: ServerOptions, project_dir: Path, *, must_exist: bool) -> Path | None:
    """The file that `ssl_root_cert` names, if it names one."""
    if not options.ssl_root_cert or trusts_system(options, project_dir):
        return None
    written = Path(options.ssl_root_cert)
    with suppress(RuntimeError):  # There is no such user, so the tilde is part of a name.
        written = written.expanduser()
    file = project_dir / written
    if must_exist:
        try:
            file.open("rb").close()
        except OSError as error:
            raise unusable_authority(file, error.strerror or "it cannot be read") from None
    return file


def unusable_authority(file: Path | None, reason: str) -> ConnectorError:
    message = f"cannot use {file} as `ssl_root_cert`: {reason}"
    hint = "name a PEM file with the authority's certificate, or write `ssl_root_cert: system`"
    return ConnectorError(Code.BAD_OPTION, message, hint)


def untrusted(options: ServerOptions, reason: str) -> ConnectorError:
    # Not transient, since another attempt would meet the same certificate.
    message = f"the certificate of {options.host}:{options.port} is not trusted: {reason}"
    hint = "`ssl_root_cert` must name its authority, and `host` must be a name that it lists"
    return ConnectorError(Code.UNREACHABLE, message, hint)
