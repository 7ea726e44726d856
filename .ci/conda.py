"""conda.py PREFIX PACKAGE...: installs from conda-forge on a machine that has no conda."""

import asyncio
import sys

import rattler


async def install(prefix: str, packages: list[str]) -> None:
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=host)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install(sys.argv[1], sys.argv[2:]))
