"""The test servers that Debian does not package. `make servers` installs them from conda-forge."""

import asyncio
import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pz-dagster"
PREFIX = CACHE / "servers"
"""Outside the checkout, so that every checkout of this user shares one installation."""

PACKAGES = ["mysql-server 9.*", "minio-server 2025.*", "seaweedfs 4.18.*"]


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
    # A thread of rattler's may still be calling into Python, which crashes an orderly shutdown.
    os._exit(0)
