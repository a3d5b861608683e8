"""Gets llama.cpp and a model, and serves the model. Its argument is Deft's cache folder."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

import rattler

LLAMA_CPP = "9222"
DEFAULT_MODEL = "Qwen/Qwen3-4B-GGUF:Q4_K_M"
# Given as variables, so that the user's own replace them.
SETTINGS = {"LLAMA_ARG_CTX_SIZE": "8192", "LLAMA_ARG_REASONING": "off"}
# conda-forge's build is for any x86-64, on which half-precision attention is several times slower.
SETTINGS |= {"LLAMA_ARG_FLASH_ATTN": "off"}
SETTINGS |= {"LLAMA_ARG_CACHE_TYPE_K": "f32", "LLAMA_ARG_CACHE_TYPE_V": "f32"}


def note(text: str) -> None:
    print(text, file=sys.stderr)


async def install(prefix: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    wanted = [f"llama.cpp =={LLAMA_CPP} cpu_*"]
    packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)


def find_server(cache: Path) -> str:
    if own := os.environ.get("DEFT_LLAMA_SERVER"):
        return own
    prefix = cache / f"llama.cpp-{LLAMA_CPP}"
    if not (prefix / "complete").exists():
        note(f"Installing llama.cpp in {prefix}")
        try:
            asyncio.run(install(prefix))
        except Exception as error:  # Rattler's errors have no narrower base.
            sys.exit(f"Could not install llama.cpp from conda-forge: {error}")
        (prefix / "complete").touch()
    return str(prefix / "bin" / "llama-server")


def download(repository: str, quantisation: str) -> str:
    import huggingface_hub as hub  # type: ignore[import-not-found, unused-ignore]

    files = [name for name in hub.list_repo_files(repository) if name.endswith(".gguf")]
    fitting = [name for name in files if name.lower().endswith(f"{quantisation.lower()}.gguf")]
    if len(fitting) != 1:
        raise LookupError(
            f"{len(fitting)} of its files end in {quantisation}.gguf, and one must. "
            f"Its GGUF files: {', '.join(files) or 'none'}"
        )
    return str(hub.hf_hub_download(repository, fitting[0]))


def find_model(name: str) -> str:
    if name.endswith(".gguf") or Path(name).is_file():
        if not Path(name).is_file():
            sys.exit(f"DEFT_LOCAL_MODEL names {Path(name).absolute()}, which is not a file.")
        return name
    parts = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?::(\w+))?", name)
    if not parts:
        sys.exit(f"DEFT_LOCAL_MODEL is '{name}', not OWNER/REPOSITORY[:QUANTISATION] or FILE.gguf.")
    note(f"Getting {name} from Hugging Face, unless it is in that hub's cache")
    try:
        return download(parts[1], parts[2] or "Q4_K_M")
    except Exception as error:  # The hub's, its HTTP library's or the disk's.
        sys.exit(
            f"Could not download {name}: {str(error).strip()}\n"
            "Set DEFT_LOCAL_MODEL to another hub name, or to the path of a GGUF file."
        )


def wait_for_properties(server: subprocess.Popen[bytes], url: str) -> dict[str, Any] | None:
    """What the server says of its model once that has loaded, or None if the server ends first."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        try:
            with direct.open(f"{url}/props", timeout=10) as response:
                return dict(json.load(response))
        except OSError as error:
            if (status := getattr(error, "code", 503)) != 503:
                sys.exit(f"llama-server answered HTTP {status} at {url}/props.")
            time.sleep(0.2)
    return None


def serve(program: str, model: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [program, "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--jinja", "--parallel", "1", "--no-webui"]
    with tempfile.TemporaryFile() as log:
        try:
            server = subprocess.Popen(command, env=SETTINGS | os.environ, stdout=log, stderr=log)
        except OSError as error:
            sys.exit(f"Could not start llama-server: {error}")
        try:
            if properties := wait_for_properties(server, url):
                if not properties["chat_template_caps"]["supports_tools"]:
                    sys.exit(
                        f"The chat template of {model} would hide the tools from the model. Choose "
                        "one that calls tools, or name a template in LLAMA_ARG_CHAT_TEMPLATE_FILE."
                    )
                note(f"llama.cpp is serving {model}")
                print(f"{url}/v1", flush=True)
                server.wait()
        finally:
            server.kill()  # It has nothing to save, and SIGTERM would wait for a slow prompt.
            server.wait()
        log.seek(0)
        tail = b"".join(log.readlines()[-15:]).decode(errors="replace")
        sys.exit(f"{tail}llama-server ended with status {server.returncode}.")


def main(cache: Path) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    model = find_model(os.environ.get("DEFT_LOCAL_MODEL") or DEFAULT_MODEL)
    serve(find_server(cache), model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
