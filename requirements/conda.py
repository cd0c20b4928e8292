"""Installs conda-forge packages into a folder, on a machine that has no conda.

Usage: python conda.py FOLDER SPEC...
"""

import asyncio
import sys

import rattler


async def main(folder: str, specs: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
