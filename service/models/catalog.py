"""From a reference to a loaded model, usually with no database query and no file read.

Only the event loop touches the catalog. What a reference means is trusted until this server changes a model, or
for half a second, which is how long a change made by another server can go unnoticed.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from anyio import to_thread

from engine.errors import ModelFileError
from service.errors import BrokenModelError, NotFoundError
from service.files import FileStore
from service.models.bundle import Bundle
from service.models.schemas import ModelVersion
from service.models.store import ModelStore

Result = TypeVar("Result")

_TRUSTED_SECONDS = 0.5


class _Meaning(NamedTuple):
    version: ModelVersion
    revision: int
    trusted_until: float


class Catalog:
    def __init__(self, models: ModelStore, files: FileStore, capacity_bytes: int) -> None:
        self._models, self._files, self._capacity = models, files, capacity_bytes
        self._meanings: dict[str, _Meaning] = {}
        self._loaded: OrderedDict[str, tuple[Bundle, int]] = OrderedDict()  # by file, least recently used first
        self._under_way: dict[Hashable, asyncio.Future[Any]] = {}

    async def get(self, reference: str) -> tuple[ModelVersion, Bundle]:
        revision, now = self._models.revision.value, time.monotonic()
        meaning = self._meanings.get(reference)
        if meaning is None or meaning.revision != revision or meaning.trusted_until < now:
            meaning = await self._once(
                (reference, revision), lambda: _Meaning(self._models.get(reference), revision, now + _TRUSTED_SECONDS)
            )
            self._meanings = {text: other for text, other in self._meanings.items() if other.trusted_until > now}
            self._meanings[reference] = meaning
        return meaning.version, await self.load(meaning.version)

    async def load(self, version: ModelVersion) -> Bundle:
        if found := self._loaded.get(version.file):
            self._loaded.move_to_end(version.file)
            return found[0]
        found = self._loaded[version.file] = await self._once(version.file, lambda: self._read(version))
        while len(self._loaded) > 1 and sum(size for _, size in self._loaded.values()) > self._capacity:
            self._loaded.popitem(last=False)
        return found[0]

    def _read(self, version: ModelVersion) -> tuple[Bundle, int]:
        try:
            data = self._files.read(version.file)
            bundle = Bundle.load(data).for_serving()
        except FileNotFoundError:
            raise NotFoundError(f"The file of {version.model} has been deleted.") from None
        except ModelFileError as failure:
            raise BrokenModelError(f"{version.model} cannot be loaded, so use another version. {failure}") from None
        bundle.model.margins(np.empty((0, bundle.model.n_features), np.float32))  # prepares it, off the event loop
        return bundle, len(data)

    async def _once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Run `work` on a thread, or join those who are already waiting for the same."""
        if key not in self._under_way:
            self._under_way[key] = asyncio.ensure_future(to_thread.run_sync(work))
            self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
        result: Result = await asyncio.shield(self._under_way[key])
        return result
