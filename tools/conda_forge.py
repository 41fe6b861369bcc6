"""Installs packages from conda-forge into a folder, with no conda: conda_forge.py FOLDER SPECS"""

import asyncio
import os
import sys

import rattler


async def create(folder: str, specs: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # rattler's threads may still call into Python while it shuts down, and that aborts it.
    os._exit(0)
