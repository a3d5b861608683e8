"""The file tools that only read, for a backend whose files are a Tree."""

import base64
import dataclasses
import posixpath
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from deepagents.backends import protocol, utils
from deepagents.backends.sandbox import MAX_BINARY_BYTES

from deft._errors import DeftError
from deft._tree import File, Folder, Link, Node, Tree, is_below, resolve

_PLACEHOLDERS = ("{baseDir}", "${SKILL_DIR}", "${CLAUDE_SKILL_DIR}")


class PathError(Exception):
    """Its text is for the model, and `kind` for an upload's or a download's response."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class View:
    """A backend's files at one moment."""

    tree: Tree
    # From each skill's folder in the tree to the path that the agent knows it by.
    skill_folders: Mapping[str, str] = field(default_factory=dict)
    # From the folder that a skill would have to why it is not there.
    refusals: Mapping[str, str] = field(default_factory=dict)

    def locate(self, path: str, follow_last: bool = True) -> str:
        if not path.startswith("/"):
            raise PathError(f"Error: the path {path!r} is not absolute", protocol.INVALID_PATH)
        try:
            return resolve(self.tree, path, follow_last)
        except DeftError as error:
            raise PathError(f"Error: {error}", protocol.INVALID_PATH) from None

    def find(self, path: str, follow_last: bool = True) -> tuple[str, Node]:
        real = self.locate(path, follow_last)
        if (node := Folder() if real == "/" else self.tree.get(real)) is not None:
            return real, node
        for folder, cause in self.refusals.items():
            if real == folder or is_below(real, folder):
                raise PathError(f"Error: {cause}", cause)
        raise PathError(f"Error: '{path}' not found", protocol.FILE_NOT_FOUND)

    def file(self, path: str) -> tuple[str, File]:
        real, node = self.find(path)
        if not isinstance(node, File):
            raise PathError(f"Error: '{path}' is a directory", protocol.IS_DIRECTORY)
        return real, node

    def matching(self, path: str, pattern: str | None) -> dict[str, File]:
        """The regular files at or below `path`, by their paths with links resolved."""
        root, node = self.find(path)
        try:
            matches = utils.compile_grep_include_glob(pattern) if pattern is not None else None
        except utils.InvalidGlobPatternError as error:
            raise PathError(f"Error: {error}", protocol.INVALID_PATH) from None
        is_file = isinstance(node, File)
        start = len((posixpath.dirname(root) if is_file else root).rstrip("/")) + 1
        below = [root] if is_file else sorted(each for each in self.tree if is_below(each, root))
        return {
            each: file
            for each in below
            if isinstance(file := self.tree[each], File) and (not matches or matches(each[start:]))
        }


def text_of(file: File) -> str | None:
    try:
        return file.data.decode()
    except UnicodeDecodeError:
        return None


def _info(path: str, node: Node) -> protocol.FileInfo:
    size = len(node.data) if isinstance(node, File) else 0
    return {"path": path, "is_dir": isinstance(node, Folder), "size": size}


class ReadingBackend(protocol.BackendProtocol):
    @abstractmethod
    def _view(self, listing: str | None = None) -> View:
        """`listing` is the folder that `ls` is about to list."""

    def ls(self, path: str) -> protocol.LsResult:
        view = self._view(listing=path)
        try:
            folder, node = view.find(path)
        except PathError as error:
            return protocol.LsResult(error=str(error))
        if not isinstance(node, Folder):
            return protocol.LsResult(error=f"Error: '{path}' is not a directory")
        entries = []
        for child in sorted(each for each in view.tree if posixpath.dirname(each) == folder):
            node = view.tree[child]
            entries.append(_info(child, _target(view, child) if isinstance(node, Link) else node))
        return protocol.LsResult(entries=entries)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        view = self._view()
        try:
            path, file = view.file(file_path)
        except PathError as error:
            return protocol.ReadResult(error=str(error))
        # Deep Agents takes a media file's content for base64, even if its bytes would pass as text.
        is_media = utils._get_backend_read_file_type(file_path) != "text"
        if is_media or (text := text_of(file)) is None:
            if len(file.data) > MAX_BINARY_BYTES:
                cause = f"Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
                return protocol.ReadResult(error=f"File '{file_path}': {cause}")
            encoded = base64.b64encode(file.data).decode()
            return protocol.ReadResult(file_data={"content": encoded, "encoding": "base64"})
        folder, name = posixpath.split(path)
        if folder in view.skill_folders and name in ("SKILL.md", "skill.md"):
            for placeholder in _PLACEHOLDERS:
                text = text.replace(placeholder, view.skill_folders[folder])
        page = utils.slice_read_response({"content": text, "encoding": "utf-8"}, offset, limit)
        if page.file_data is None:
            return page
        # A sandbox's page has no final line break. One that ends with an empty line needs it.
        content = page.file_data["content"]
        content = content if f"\n{content}".endswith("\n\n") else content.removesuffix("\n")
        return dataclasses.replace(page, file_data={"content": content, "encoding": "utf-8"})

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        try:
            files = self._view().matching(path or "/", pattern)
        except PathError as error:
            return protocol.GlobResult(error=str(error))
        return protocol.GlobResult(matches=[_info(each, file) for each, file in files.items()])

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> protocol.GrepResult:
        try:
            files = self._view().matching(path or "/", glob or None)
        except PathError as error:
            return protocol.GrepResult(error=str(error))
        texts = {
            each: {"content": text.removesuffix("\n")}
            for each, file in files.items()
            if (text := text_of(file)) is not None and pattern in text
        }
        return utils.grep_matches_from_files(texts, pattern, max_count=max_count)

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        view = self._view()
        responses = [protocol.FileDownloadResponse(path) for path in paths]
        for response in responses:
            try:
                response.content = view.file(response.path)[1].data
            except PathError as error:
                response.error = error.kind
        return responses


def _target(view: View, link: str) -> Node:
    """A link that leads nowhere stands for itself."""
    try:
        return view.find(link)[1]
    except PathError:
        return view.tree[link]
