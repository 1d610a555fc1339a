"""Certificates for test servers, from an authority that lasts as long as the process."""

import shutil

import trustme

AUTHORITY = trustme.CA()


def write_certificate(folder, *, owner=None):
    """Writes a certificate for `localhost` and its key, and returns their paths.

    127.0.0.1 is left out, so that it can serve as a wrong name for the same server.
    """
    issued = AUTHORITY.issue_cert("localhost")
    certificate, key = folder / "public.crt", folder / "private.key"
    issued.cert_chain_pems[0].write_to_path(certificate)
    issued.private_key_pem.write_to_path(key)
    key.chmod(0o600)
    if owner:
        shutil.chown(key, owner)
    return certificate, key
