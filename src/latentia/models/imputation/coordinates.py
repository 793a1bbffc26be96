"""A table's latent coordinates: those of each column's link, and then some products of two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from latentia.backends.numba.completion import Supports
from latentia.core.archive import Document
from latentia.core.domains import Domain
from latentia.core.section import Section
from latentia.inputs.schema import Schema
from latentia.models.imputation.links import Categories, Link, Numbers

_FASTEST_GROWTH = 1.5  # Past this, a few rows would be all of a term.
_LARGEST_FACTOR = 4.0  # Standard deviations. A parabola is not to be trusted further out.


class Calibration(NamedTuple):
    """Corrections to the chances of each column's values."""

    slopes: np.ndarray  # (C,) factors on the log chances of levels,
    offsets: np.ndarray  # (atoms,) and what is then added.
    widenings: np.ndarray  # (C,) factors on the covariances, which only a draw of the parameters has


@dataclass(frozen=True, eq=False)
class Coordinates:
    links: tuple[Link, ...]
    #: (T, 3): an outcome, and two coordinates whose product it depends on. Their columns are the parents.
    terms: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))

    @cached_property
    def products(self) -> np.ndarray:
        """(P, 2) the terms' distinct factors."""
        return np.unique(self.terms[:, 1:], axis=0)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(C + 1,) each column's span of the coordinates."""
        return np.cumsum([0, *(link.atoms.shape[1] for link in self.links)])

    @property
    def size(self) -> int:
        return int(self.bounds[-1]) + len(self.products)

    @cached_property
    def columns(self) -> np.ndarray:
        """Whose each coordinate is, but for the products."""
        return np.repeat(np.arange(len(self.links)), np.diff(self.bounds))

    @cached_property
    def is_parent(self) -> np.ndarray:
        """(C,)"""
        return np.isin(np.arange(len(self.links)), self.columns[self.products])

    @cached_property
    def parents(self) -> np.ndarray:
        """Their coordinates."""
        return np.flatnonzero(self.is_parent[self.columns])

    @cached_property
    def indicated_parents(self) -> np.ndarray:
        """The coordinates of the parents that have indicators, and so are far from normal."""
        has_indicators = np.array([link.has_indicators for link in self.links])
        return np.flatnonzero((self.is_parent & has_indicators)[self.columns])

    @cached_property
    def outcomes(self) -> dict[int, np.ndarray]:
        """The coordinates of each one's products, with the outcomes in the order of their first terms."""
        places = self.bounds[-1] + (self.terms[:, None, 1:] == self.products).all(axis=2).argmax(axis=1)
        return {
            outcome: np.unique(places[self.terms[:, 0] == outcome]) for outcome in self.terms[:, 0].tolist()
        }

    @cached_property
    def growths(self) -> np.ndarray:
        """By coordinate: how fast the log of a value's distance from its scale's origin grows, or else 0."""
        growths = np.zeros(self.bounds[-1])
        for first, link in zip(self.bounds, self.links, strict=False):
            if isinstance(link, Numbers) and link.scale and not len(link.spikes):
                growths[first] = np.sign(link.centre[0]) * min(link.spread[0], _FASTEST_GROWTH)
        return growths

    def span(self, column: int) -> slice:
        return slice(*self.bounds[column : column + 2])

    def atom_span(self, column: int) -> slice:
        return slice(*self.supports.atom_bounds[column : column + 2])

    def of(self, cells: np.ndarray) -> np.ndarray:
        """(D, rows) for cells (C, rows). The products are left blank."""
        points = np.full((self.size, cells.shape[1]), np.nan)
        for column, link in enumerate(self.links):
            points[self.span(column)] = link.coordinates(cells[column])
        return points

    def padded(self, points: np.ndarray) -> np.ndarray:
        """The links' coordinates, and blank products."""
        return np.vstack([points, np.full((len(self.products), points.shape[1]), np.nan)])

    def with_products(self, points: np.ndarray) -> np.ndarray:
        """Fill them in, in place."""
        points[self.bounds[-1] :] = products_of(points, self.products, self.growths)
        return points

    @cached_property
    def supports(self) -> Supports:
        atoms = np.zeros((sum(len(link.values) for link in self.links), np.diff(self.bounds).max()))
        atom_bounds = np.cumsum([0, *(len(link.values) for link in self.links)])
        limits, scales = np.zeros((2, len(self.links), 4))
        for column, link in enumerate(self.links):
            atoms[atom_bounds[column] : atom_bounds[column + 1], : link.atoms.shape[1]] = link.atoms
            if isinstance(link, Numbers) and link.has_range:
                limits[column] = link.coordinate_limits
                scales[column] = link.centre[0], link.spread[0], *(link.scale or (0, 0))
        return Supports(
            self.bounds,
            atom_bounds,
            atoms,
            np.concatenate([link.values for link in self.links]),
            np.array([isinstance(link, Categories) for link in self.links]),
            np.array([isinstance(link, Numbers) and link.has_range for link in self.links]),
            limits,
            scales,
        )

    @cached_property
    def uncalibrated(self) -> Calibration:
        return Calibration(
            np.ones(len(self.links)), np.zeros(len(self.supports.values)), np.ones(len(self.links))
        )

    def descriptions(self, names: Sequence[str]) -> list[str]:
        """The terms, by their columns."""
        found = []
        for outcome, first, second in self.columns[self.terms].tolist():
            way = (
                f"bends with {names[first]!r}"
                if first == second
                else f"depends on {names[first]!r} and {names[second]!r} together"
            )
            found.append(f"{names[outcome]!r} {way}")
        return list(dict.fromkeys(found))

    def saved(self) -> Document:
        return {"links": [link.saved() for link in self.links], "terms": self.terms}

    @classmethod
    def restored(cls, saved: Section, schema: Schema) -> Self:
        sections, links = saved.sections("links"), list[Link]()
        if not 0 < len(sections) == len(schema.fields):
            raise saved.refusal("links", "have one link for each column that is used")
        for own, column in zip(sections, schema.fields, strict=True):
            n_levels = len(column.levels) if column.levels else None
            if own.choice("kind", ["numbers", "categories"] if n_levels else ["numbers"]) == "numbers":
                links.append(Numbers.restored(own, n_levels))
            else:
                links.append(Categories.restored(own, n_levels or 1))
        places = np.arange(cls(tuple(links)).size)
        shape = (saved.numbers("terms").size // 3, 3)
        terms = saved.array(
            "terms", Domain(shape, "number the coordinates", lambda own: np.isin(own, places).all())
        )
        found = cls(tuple(links), terms.astype(np.int64))
        if np.isin(found.terms[:, 0], found.parents).any():
            raise saved.refusal("terms", "not have a parent as an outcome")
        return found


def as_factors(points: np.ndarray) -> np.ndarray:
    return points.clip(-_LARGEST_FACTOR, _LARGEST_FACTOR)


def products_of(points: np.ndarray, pairs: np.ndarray, growths: np.ndarray) -> np.ndarray:
    """On a log-like scale, a coordinate's exponential stands for its square: the value as it was given."""
    products = as_factors(points[pairs[:, 0]]) * as_factors(points[pairs[:, 1]])
    for number, (first, second) in enumerate(pairs):
        if first == second and (growth := growths[first]):
            logs = growth * as_factors(points[first])
            products[number] = (np.expm1(logs) - logs) / np.expm1(growth**2 / 2)
    return products
