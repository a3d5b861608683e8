"""Packages from npm, with a Node from conda-forge, since Debian's is too old for them."""

import asyncio
import hashlib
import json
import os
import subprocess

import rattler

from tests.support.cache import CACHE


async def _install_node(prefix):
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["nodejs=22"], virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)


def install(*packages, overrides=None):
    """The folder that holds their node_modules, and a PATH with Node and their commands."""
    folder = CACHE / f"npm-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:12]}"
    path = f"{folder}/node_modules/.bin:{folder}/node/bin:{os.environ['PATH']}"
    if not (folder / "complete").exists():
        asyncio.run(_install_node(folder / "node"))
        (folder / "package.json").write_text(json.dumps({"overrides": overrides or {}}))
        command = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, *packages]
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})
        (folder / "complete").touch()
    return folder, path
