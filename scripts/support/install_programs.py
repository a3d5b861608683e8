"""Installs, from conda-forge into the folder given, the tools that Debian 12 does not have."""

import asyncio
import sys

import rattler

# clang-tidy passes over system headers only from version 22, which makes it several times faster.
# It takes its built-in headers from clang-22.
PROGRAMS = ["buf=1.66.0", "clang-22=22.1", "clang-tools=22.1.0", "grpcurl=1.9.3"]


async def install(prefix: str) -> None:
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], PROGRAMS, virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
