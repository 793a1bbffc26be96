"""A part of a file's document. Each entry is checked as it is taken, and an error gives its place."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from latentia.core.archive import Entry
from latentia.core.domains import Domain, Shape
from latentia.core.errors import InputError

Kind = TypeVar("Kind")

_WORDS = {
    bool: "true or false",
    float: "a number",
    int: "a whole number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


@dataclass(frozen=True)
class Section:
    entries: Mapping[str, Entry]
    place: str = ""  # The keys that lead here, each with a dot.

    def __getitem__(self, key: str) -> Entry:
        if key not in self.entries:
            raise self.refusal(key, "be there")
        return self.entries[key]

    def has(self, key: str) -> bool:
        """Whether the entry is not null."""
        return self[key] is not None

    def holds(self, key: str) -> bool:
        """As `has`, for an entry that is written only where it applies."""
        return self.entries.get(key) is not None

    def refusal(self, key: str, requirement: str) -> InputError:
        return InputError(f"{self.place}{key} must {requirement}")

    def get(self, key: str, kind: type[Kind]) -> Kind:
        entry = self[key]
        if not isinstance(entry, kind) or (isinstance(entry, bool) and kind is not bool):
            raise self.refusal(key, f"be {_WORDS.get(kind, 'an array')}")
        return entry

    def optional(self, key: str, kind: type[Kind]) -> Kind | None:
        return self.get(key, kind) if self.has(key) else None

    def choice(self, key: str, choices: Collection[str]) -> str:
        if (text := self.get(key, str)) not in choices:
            raise self.refusal(key, f"be one of {', '.join(choices)}")
        return text

    def number(self, key: str, least: float = -np.inf) -> float:
        entry = self[key]
        if not isinstance(entry, int | float) or not least <= entry < np.inf:
            raise self.refusal(key, "be a number" if least == -np.inf else f"be a number from {least:g}")
        return float(entry)

    def whole(self, key: str, least: int = 0, below: float = np.inf) -> int:
        if not least <= (count := self.get(key, int)) < below:
            raise self.refusal(key, f"be at least {least} and below {below}")
        return count

    def texts(self, key: str) -> list[str]:
        items = self._items(key)
        return [items.get(index, str) for index in items.entries]

    def indices(self, key: str, below: float = np.inf) -> np.ndarray:
        items = self._items(key)
        return np.array([items.whole(index, below=below) for index in items.entries], np.int64)

    def section(self, key: str) -> "Section":
        return Section(self.get(key, dict), f"{self.place}{key}.")

    def sections(self, key: str) -> list["Section"]:
        items = self._items(key)
        return [items.section(index) for index in items.entries]

    def numbers(self, key: str) -> np.ndarray:
        """An array of any shape, as C-ordered float64."""
        array = np.asarray(self[key])
        if array.dtype.kind not in "biuf":
            raise self.refusal(key, "be an array of numbers")
        return np.asarray(array, float, order="C")

    def array(self, key: str, domain: Domain) -> np.ndarray:
        return domain.check(self.numbers(key), self.place + key)

    def flags(self, key: str, shape: Shape) -> np.ndarray:
        return self.array(key, Domain(shape)) != 0

    def vector(self, key: str) -> np.ndarray:
        if (array := self.numbers(key)).ndim != 1:
            raise self.refusal(key, "have one axis")
        return array

    def named_arrays(self, key: str) -> dict[str, np.ndarray]:
        named = self.section(key)
        return {name: named.numbers(name) for name in named.entries}

    def _items(self, key: str) -> "Section":
        items = {str(index): item for index, item in enumerate(self.get(key, list))}
        return Section(items, f"{self.place}{key}.")
