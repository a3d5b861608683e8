"""Digests, chunks, and the rule for paths."""

import hashlib
import re

_CHUNK_BYTES = 1 << 20


def digest_of(data: bytes | bytearray) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def chunk_slices(data: bytes) -> list[slice]:
    """Empty data is one empty chunk."""
    return [slice(at, at + _CHUNK_BYTES) for at in range(0, len(data) or 1, _CHUNK_BYTES)]


def as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def parents_of(path: str) -> list[str]:
    """Outermost first, and without the root: "/a/b/c" has "/a" and "/a/b"."""
    return [path[:at] for at in range(1, len(path)) if path[at] == "/"]


def fault_of_path(path: str) -> str | None:
    """Why no tree or skill may hold this relative path, if none may."""
    segments = path.split("/")
    if not path:
        return "is empty"
    if path.startswith("/"):
        return "is absolute"
    if re.search("[\ud800-\udfff]", path):
        return "is not UTF-8"
    if len(path.encode()) > 1024:
        return "is longer than 1,024 bytes"
    if re.search(r"[\x00-\x1f\x7f-\x9f]", path):
        return "holds a control character"
    if ".." in segments:
        return "names a parent directory (..)"
    if "" in segments or "." in segments:
        return "has an empty or . segment"
    if any(len(segment.encode()) > 255 for segment in segments):
        return "has a name longer than 255 bytes"
    return None
