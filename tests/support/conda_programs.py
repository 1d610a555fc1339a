"""The test servers that Debian does not package, which `make servers` installs.

Azurite comes from npm, and the others from conda-forge.
"""

import asyncio
import os
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pz-dagster"
PREFIX = CACHE / "servers"
"""Outside the checkout, so that every checkout of this user shares one installation."""

PACKAGES = ["mysql-server 9.*", "minio-server 2025.*", "seaweedfs 4.18.*", "nodejs 22.*"]

AZURITE = CACHE / "azurite"
AZURITE_VERSION = "3.37.0"
"""The first that starts a listing at a given name, as Delta asks. Debian's Node.js is too old."""


def install_azurite():
    command = [PREFIX / "bin/npm", "install", "--prefix", AZURITE, f"azurite@{AZURITE_VERSION}"]
    command += ["--save-exact", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    path = f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, env=os.environ | {"PATH": path}, check=True)


async def install_programs():
    import rattler  # Only installing needs it.

    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES,
        gateway=rattler.Gateway(cache_dir=CACHE / "indexes"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, PREFIX, cache_dir=CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_programs())
    install_azurite()
    # A thread of rattler's may still be calling into Python, which crashes an orderly shutdown.
    os._exit(0)
