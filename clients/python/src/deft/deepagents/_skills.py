"""A read-only backend of the skills that the registry has released."""

import threading
from collections.abc import Sequence

from deepagents.backends import protocol

from deft._catalog import Catalog, parse_references
from deft._client import Client
from deft._errors import invalid
from deft._transport import finish
from deft._tree import SKILLS
from deft.deepagents._reading import ReadingBackend, View

READ_ONLY = "Error: released skills are read-only. To change one, publish a new version."


def blocking_client(client: Client | None) -> Client:
    if client is not None and not isinstance(client, Client):
        raise invalid("a backend takes a deft.Client, and its async methods call that in a thread")
    return client or Client()


class DeftSkillsBackend(ReadingBackend):
    """Holds each verified skill of `sources` as the folder "/NAME". Thread-safe.

    A source is "team", "team/pdf" or "team/pdf@^1.2", and the last valid skill of a name wins.
    Versions are chosen when the root is listed, which Deep Agents does as a thread starts. Every
    operation checks the index again, so a revoked skill is gone at once. An index that does not
    verify raises VerificationError. A skill that does not is logged and left out, and reading
    it gives the cause.

    `route` is where a CompositeBackend puts it, and so what `{baseDir}` in a SKILL.md starts with.
    """

    def __init__(
        self, sources: Sequence[str], *, client: Client | None = None, route: str = SKILLS
    ) -> None:
        self._references = parse_references(sources)
        if not self._references:
            raise invalid("there are no sources: name a namespace, such as ['team']")
        self._client = blocking_client(client)
        self._route = route.rstrip("/")
        self._lock = threading.Lock()
        self._catalog: Catalog | None = None
        self._views: dict[tuple[str, str], View] = {}

    def _current(self, choose_again: bool = False) -> Catalog:
        registry = self._client._inner._registry
        with self._lock:
            if self._catalog is None or choose_again:
                catalog = finish(Catalog.load(registry, self._references))
            else:
                catalog = finish(self._catalog.checked_again(registry))
            if catalog is not self._catalog:
                self._catalog, self._views = catalog, {}
            return catalog

    def _view_at(self, root: str, route: str, choose_again: bool) -> View:
        """The skills as the folders of `root`, which the agent knows as `route`."""
        catalog = self._current(choose_again)
        with self._lock:
            views = self._views if catalog is self._catalog else {}
            if (root, route) not in views:
                views[root, route] = View(
                    {root + path: node for path, node in catalog.tree.items()},
                    {f"{root}/{name}": f"{route}/{name}" for name in catalog.skills},
                    {
                        f"{root}/{name}": str(refusal)
                        for name, refusal in catalog.refusals
                        if name not in catalog.skills
                    },
                )
            return views[root, route]

    def _view(self, listing: str | None = None) -> View:
        return self._view_at("", self._route, choose_again=listing == "/")

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        return protocol.WriteResult(error=READ_ONLY)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        return protocol.EditResult(error=READ_ONLY)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        return protocol.DeleteResult(error=READ_ONLY)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        return [protocol.FileUploadResponse(path, protocol.PERMISSION_DENIED) for path, _ in files]
