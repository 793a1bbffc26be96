"""Numba's cache on disk, made safe: a file that cannot be read, trusted or written costs a compilation."""

import pickle
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress

from numba.core.caching import FunctionCache, IndexDataCacheFile


class KernelCache(FunctionCache):
    """Raises RuntimeError if no folder is writable."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # A full disk, or another user's file.
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):
    """Each data file carries a checksum, since LLVM crashes on damaged machine code, and says what it is for.

    Numba writes the index before the data. If only the index gets written, it may point to an older file,
    which holds code for other types or from another source.
    """

    def save(self, key: Hashable, data: object) -> None:
        payload = self._dump((self._identity(key), data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Hashable) -> object | None:
        with suppress(Exception):  # A damaged pickle can raise anything.
            checksum, payload = super().load(key) or (None, b"")
            if checksum == zlib.crc32(payload):
                identity, data = pickle.loads(payload)
                if identity == self._identity(key):
                    return data
        return None

    def _load_index(self) -> dict[Hashable, str]:
        try:
            return super()._load_index()
        except Exception:  # The next save replaces it.
            return {}

    def _identity(self, key: Hashable) -> tuple[object, ...]:
        return self._version, self._source_stamp, key
