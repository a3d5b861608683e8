"""Runs clang-tidy on the source files given, and remembers the ones that pass.

A pass is remembered by the content of all that could change it: the tool, its configuration, the
flags, the file and every header of ours that it includes.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deft" / "tidy"
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
SHAPING_FLAGS = ("-D", "-I", "-isystem", "-std", "-fdelayed-template-parsing")


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def flags_by_file() -> dict[Path, list[str]]:
    """The flags that shape each file's meaning.

    The precompiled header is left out, which also checks that each file includes what it needs.
    """
    # Left to itself, this clang-tidy would look for conda-forge's libstdc++.
    toolchain = ["--gcc-toolchain=/usr", "--sysroot=/", "--no-default-config"]
    toolchain += [f"--target={output_of('clang++-19', '-dumpmachine').strip()}"]
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        kept = [word for word in words if word.startswith(SHAPING_FLAGS)]
        flags[Path(entry["file"]).resolve()] = toolchain + kept
    return flags


@functools.cache
def text_of(path: Path) -> str:
    return path.read_text()


def with_includes(source: Path) -> list[Path]:
    files = [source]
    for file in files:
        for name in INCLUDE.findall(text_of(file)):
            for header in (ROOT / name, BUILD / "proto" / name):
                if header.exists() and header not in files:
                    files.append(header)
    return files


def check(source: Path, flags: list[str], tool: str) -> bool:
    configuration = [folder / ".clang-tidy" for folder in source.parents]
    inputs = with_includes(source) + [path for path in configuration if path.exists()]
    content = json.dumps([tool, flags, [text_of(path) for path in inputs]]).replace(str(ROOT), "")
    stamp = PASSED / hashlib.sha256(content.encode()).hexdigest()
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", str(source), "--", *flags]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    flags = flags_by_file()
    tool = output_of("clang-tidy", "--version")
    sources = [Path(name).resolve() for name in sys.argv[1:]]
    if unbuilt := [str(source) for source in sources if source not in flags]:
        print("no CMake target builds", *unbuilt)
        return 1
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda source: check(source, flags[source], tool), sources))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
