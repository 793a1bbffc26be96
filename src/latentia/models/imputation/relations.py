"""Exact relations among columns, such as parts and their total, or a price times a quantity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.archive import Document
from latentia.core.domains import Domain
from latentia.core.errors import listing
from latentia.core.section import Section
from latentia.models.imputation.links import Link, Numbers, on_grid

_NEWTON_STEPS = 8  # Where there are logarithms. One step solves a linear relation.
_FEW_STEPS = 64  # A column of fewer could not take a remainder.
_LEAST_ROOM = 1e-6  # Of a column's range: how readily a cell at its lowest value moves.


@dataclass(frozen=True, eq=False)
class Relations:
    """Some that share columns. Each says that `coefficients @ cells`, or their logs, is its `total`."""

    columns: np.ndarray  # (V,)
    links: tuple[Numbers, ...]  # Theirs.
    coefficients: np.ndarray  # (R, V)
    totals: np.ndarray  # (R,)
    are_products: np.ndarray  # (R,) whether it holds among the logs

    def solve(self, cells: np.ndarray) -> None:
        """Fill the blanks in cells (C, rows) that the other cells determine."""
        rows = np.flatnonzero(np.isnan(cells[self.columns]).any(axis=0))
        values = cells[np.ix_(self.columns, rows)].T
        is_free, middles = np.isnan(values), [link.limits[:2].mean() for link in self.links]
        values = self._projected(np.where(is_free, middles, values), is_free)
        values[is_free & ~self._determined(values, is_free)] = np.nan
        cells[np.ix_(self.columns, rows)] = self._rounded(values, is_free).T

    def enforce(self, filled: np.ndarray, is_blank: np.ndarray) -> None:
        """Move the fills in (C, rows) until the relations hold.

        One cell at a time is settled on a possible value, and the others make up for it. Those on a coarse
        grid go first, and then those out of bounds. The last, which takes the remainder, has the most room.
        """
        rows = np.flatnonzero(is_blank[self.columns].any(axis=0))
        values, is_free = (table[np.ix_(self.columns, rows)].T.copy() for table in (filled, is_blank))
        steps = np.array([link.step + 1e-9 * np.ptp(link.limits) for link in self.links])
        (lowest, highest), active = self._ends, np.arange(len(rows))
        while len(active):
            values[active] = own = self._projected(
                self._with_zeros(values[active], is_free[active]), is_free[active]
            )
            can_move = is_free[active] & ~self._determined(own, is_free[active])
            nearest = np.array(
                [_nearest(link, column) for link, column in zip(self.links, own.T, strict=True)]
            ).T
            is_outside = (own < lowest) | (own > highest)
            is_coarse, n_steps = self._ranges < _FEW_STEPS * steps, np.abs(own - lowest) / steps
            urgency = 2 * is_coarse + is_outside + 1 / (2 + n_steps)
            is_open, settled = can_move.any(axis=1), np.where(can_move, urgency, -np.inf).argmax(axis=1)
            active, settled = active[is_open], settled[is_open]
            values[active, settled], is_free[active, settled] = nearest[is_open, settled], False
        filled[np.ix_(self.columns, rows)] = self._rounded(values, is_free).T

    def descriptions(self, names: Sequence[str]) -> list[str]:
        """Each relation, solved for its last column."""
        found = []
        for coefficients, is_product in zip(self.coefficients, self.are_products, strict=True):
            *others, last = (names[column] for column in self.columns[coefficients != 0])
            kind = "a product of powers" if is_product else "a linear function"
            found.append(f"{last!r} is {kind} of {listing(others, 8)}")
        return found

    def _with_zeros(self, values: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        """Where only one side of a product is zero, the other becomes so if it can. Else the zero goes."""
        middles = np.array([link.limits[:2].mean() for link in self.links])
        can_vanish = is_free & [link.ends[0] == 0 for link in self.links]
        for coefficients in self.coefficients[self.are_products]:
            for side, other in ((coefficients > 0, coefficients < 0), (coefficients < 0, coefficients > 0)):
                is_zero = (values == 0) & side
                is_lone = (is_zero.any(axis=1) & ~((values == 0) & other).any(axis=1))[:, None]
                follows = is_lone & can_vanish & other
                goes = is_lone & is_zero & is_free & ~follows.any(axis=1)[:, None]
                values = np.where(follows, 0, np.where(goes, middles, values))
        return values

    def _linearized(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors (rows, R) and their slopes (rows, R, V). A product needs positive factors."""
        is_positive = values > 0
        positive = np.where(is_positive, values, 1)
        applies = ~(self.are_products & (~is_positive @ (self.coefficients != 0).T))
        sums = np.where(
            self.are_products, np.log(positive) @ self.coefficients.T, values @ self.coefficients.T
        )
        slopes = self.coefficients * np.where(self.are_products[:, None], 1 / positive[:, None], 1)
        return (sums - self.totals) * applies, slopes * applies[..., None]

    def _projected(self, values: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        """The nearest values (rows, V) that keep the relations, moving each free one by its room."""
        is_factor = (self.coefficients[self.are_products] != 0).any(axis=0)
        for _ in range(_NEWTON_STEPS if is_factor.any() else 2):
            errors, slopes = self._linearized(values)
            units = np.sqrt(self._room(values)) * is_free
            moves = -units * np.vecdot(_pseudoinverse(slopes * units[:, None]), errors[:, None])
            stays_positive = is_factor & (values > 0)
            ratios = np.exp((moves / np.where(stays_positive, values, np.inf)).clip(-3, 1))
            values = np.where(stays_positive, values * ratios, values + moves)
        return values

    def _determined(self, values: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        slopes = self._linearized(values)[1] * (self._ranges * is_free)[:, None]
        return np.vecdot(_pseudoinverse(slopes), slopes.swapaxes(1, 2)) > 1 - 1e-9

    def _room(self, values: np.ndarray) -> np.ndarray:
        """Amounts change in proportion to their size, so a zero stays one and none turns negative."""
        units = (
            self._ranges
            if self.are_products.any()
            else 1 / np.abs(self.coefficients).max(axis=0).clip(1e-300)
        )
        return (np.abs(values - self._ends[0]) + _LEAST_ROOM * self._ranges) * units

    @cached_property
    def _ends(self) -> np.ndarray:
        """(2, V) the least and the greatest possible values."""
        return np.transpose([_nearest(link, np.array([-np.inf, np.inf])) for link in self.links])

    @cached_property
    def _ranges(self) -> np.ndarray:
        return np.array([np.ptp([*link.limits[:2], *link.spikes]) for link in self.links])

    def _rounded(self, values: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        """Free cells go on their grids. They may pass the usual limits, if the relation says so."""
        for link, column, span, own in zip(self.links, values.T, self._ranges, is_free.T, strict=True):
            exact = on_grid(column[own], link.step)
            nearest = link.nearest(exact)
            column[own] = np.where(np.abs(nearest - exact) <= 1e-11 * span, nearest, exact)
        return values

    def saved(self) -> Document:
        return {
            "columns": self.columns.tolist(),
            "coefficients": self.coefficients,
            "totals": self.totals,
            "are_products": self.are_products,
        }

    @classmethod
    def restored(cls, saved: Section, links: Sequence[Link]) -> Self:
        columns, n_relations = saved.indices("columns", len(links)), len(saved.vector("totals"))
        numbers = tuple(link for column in columns if isinstance(link := links[column], Numbers))
        if len(numbers) < max(len(columns), 2):
            raise saved.refusal("columns", "be two or more columns of numbers")
        has_two = Domain(
            (n_relations, len(columns)), "relate two columns", lambda own: ((own != 0).sum(axis=1) > 1).all()
        )
        return cls(
            columns,
            numbers,
            saved.array("coefficients", has_two),
            saved.array("totals", Domain((n_relations,))),
            saved.flags("are_products", (n_relations,)),
        )


def _nearest(link: Numbers, values: np.ndarray) -> np.ndarray:
    """A small total can call for a part below all that were seen, down to zero."""
    values = values.clip(*link.ends) if link.ends[0] < 0 else values.clip(0, link.ends[1])
    is_open = link.has_range and not len(link.spikes) and (link.limits[:2] != link.limits[2:]).any()
    return on_grid(values, link.step) if is_open else link.nearest(values)


def _pseudoinverse(slopes: np.ndarray) -> np.ndarray:
    """(rows, V, R). The relations may be in any units, so each is scaled first."""
    lengths = np.linalg.norm(slopes, axis=2, keepdims=True)
    lengths[lengths == 0] = 1
    scaled = slopes / lengths
    inverse = scaled.swapaxes(1, 2) if slopes.shape[1] == 1 else np.linalg.pinv(scaled, rcond=1e-7)
    return inverse / lengths.swapaxes(1, 2)
