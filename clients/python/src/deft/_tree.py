"""Files in memory, as a map from each absolute path to what is there."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from deft._content import digest_of, fault_of_path, parents_of
from deft._errors import invalid
from deft.v1 import files_pb2

WORKSPACE = "/workspace"
SKILLS = "/skills"

_MAX_LINKS = 40


@dataclass(frozen=True, slots=True)
class File:
    data: bytes = field(repr=False, compare=False)
    digest: str
    executable: bool = False

    @classmethod
    def of(cls, data: bytes, executable: bool = False) -> "File":
        return cls(data, digest_of(data), executable)


@dataclass(frozen=True, slots=True)
class Folder:
    pass


@dataclass(frozen=True, slots=True)
class Link:
    target: str


Node = File | Folder | Link
Tree = Mapping[str, Node]


def is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def resolve(tree: Tree, path: str, follow_last: bool = True) -> str:
    """The path with its links, "." and ".." taken out. It need not exist."""
    pending, resolved, links = path.split("/")[::-1], "/", 0
    while pending:
        candidate = posixpath.normpath(posixpath.join(resolved, pending.pop()))
        node = tree.get(candidate)
        if not isinstance(node, Link) or not (pending or follow_last):
            resolved = candidate
            continue
        if (links := links + 1) > _MAX_LINKS:
            raise invalid(f"{path} leads through too many links")
        pending += node.target.split("/")[::-1]
        resolved = "/" if node.target.startswith("/") else resolved
    return resolved


def put(tree: dict[str, Node], path: str, data: bytes) -> None:
    """Writes a file of a mount, and its parent folders. One that was executable stays so."""
    mount, *folders = parents_of(path)
    if fault := fault_of_path(path.removeprefix(f"{mount}/")):
        raise invalid(f"the path {path!r} {fault}")
    if isinstance(before := tree.get(path), Folder):
        raise invalid(f"{path} is a folder")
    for folder in folders:
        if not isinstance(tree.get(folder, Folder()), Folder):
            raise invalid(f"{folder} is not a folder")
    tree.update(dict.fromkeys([mount, *folders], Folder()))
    tree[path] = File.of(data, isinstance(before, File) and before.executable)


def encode(tree: Tree, mount: str) -> bytes:
    """The blob that stands for a mount's content."""
    encoded = files_pb2.Tree()
    # Code points sort as their UTF-8 does.
    for path in sorted(path for path in tree if is_below(path, mount)):
        entry = encoded.entries.add(path=path[len(mount) + 1 :])
        match tree[path]:
            case File(data, digest, executable):
                entry.type = files_pb2.FILE_TYPE_REGULAR
                entry.digest, entry.size, entry.executable = digest, len(data), executable
            case Folder():
                entry.type = files_pb2.FILE_TYPE_DIRECTORY
            case Link(target):
                entry.type, entry.link_target = files_pb2.FILE_TYPE_LINK, target
    return encoded.SerializeToString()
