"""A skill's files as they arrive, and the manifest that gives them their digest."""

import unicodedata
from collections.abc import Mapping

from deft._content import fault_of_path, parents_of
from deft._errors import VerificationError
from deft._tree import File
from deft.v1.skill_pb2 import SkillFileChunk

_MAX_FILES = 2000
_MAX_BYTES = 64 << 20


def _refusal(cause: str) -> VerificationError:
    return VerificationError(f"its files are refused: {cause}")


class BundleReceiver:
    def __init__(self) -> None:
        self._files: dict[str, tuple[bytearray, bool]] = {}
        self._last: str | None = None
        self._bytes = 0

    def add(self, chunk: SkillFileChunk) -> None:
        path = chunk.path
        if path != self._last:
            if fault := "holds a backslash" if "\\" in path else fault_of_path(path):
                raise _refusal(f"the path {path!r} {fault}")
            if path in self._files:
                raise _refusal(f"the path {path!r} is given twice")
            self._files[path], self._last = (bytearray(), chunk.executable), path
        self._bytes += len(chunk.data)
        if len(self._files) > _MAX_FILES:
            raise _refusal("the skill is over the limit of 2,000 files")
        if self._bytes > _MAX_BYTES:
            raise _refusal("the skill is over the limit of 64 MiB")
        self._files[path][0].extend(chunk.data)

    def finish(self) -> dict[str, File]:
        """By their relative paths, which are safe to create on any file system."""
        folders = {folder for path in self._files for folder in parents_of(path)}
        spellings: dict[str, str] = {}
        for path in sorted([*self._files, *folders]):
            folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())
            if (other := spellings.get(folded)) == path:
                raise _refusal(f"the path {path!r} is given twice")
            if other is not None:
                raise _refusal(
                    f"the paths {other!r} and {path!r} collide by case or Unicode normalisation"
                )
            spellings[folded] = path
        return {path: File.of(bytes(data), mode) for path, (data, mode) in self._files.items()}


def manifest_of(files: Mapping[str, File]) -> bytes:
    lines = (
        f"{file.digest.removeprefix('sha256:')} {len(file.data)} "
        f"{'x' if file.executable else '-'} {path}\n"
        for path, file in sorted(files.items())
    )
    return ("deft-skill-v1\n" + "".join(lines)).encode()
