"""The cells that a model learns from, and their coordinates. A draw makes both again from the same table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latentia.core.block import Block, join
from latentia.fitting.imputation.categories import MOST_INDICATED, scored_link
from latentia.fitting.imputation.numbers import is_beyond
from latentia.fitting.screening.survey import thinned
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.fitted.imputation import cell_blocks, solved
from latentia.models.imputation.links import Categories, Link, Numbers
from latentia.models.imputation.relations import Relations

_MOST_CELLS, _FEWEST_KEPT = 2**24, 50_000  # A larger table is fitted on a sample, of at least these rows.


def training_cells(schema: Schema, source: Input) -> Block:
    """The same table always gives the same rows."""
    share = max(_MOST_CELLS / len(schema.fields), _FEWEST_KEPT) / source.n_rows
    block = join(cell_blocks(schema, source).collect(lambda block: thinned(block, share)))
    return replace(block, values=block.all_columns())


def digest_of(training: Block) -> str | None:
    """The same for any order of the rows. Unequal weights give none, as `draw` is not given them."""
    if training.weights is not None and (training.weights != 1).any():
        return None
    return Block(np.nan_to_num(np.sort(training.values), nan=np.inf) + 0.0).digest().hex()


def training_points(links: Sequence[Link], relations: Sequence[Relations], cells: np.ndarray) -> np.ndarray:
    """The links' coordinates (D, rows), without outliers."""
    points = [
        _coordinates(link, column) for link, column in zip(links, solved(relations, cells), strict=True)
    ]
    for column, (_, scores) in scored_links(links, cells).items():
        points[column] = scores
    return np.vstack(points)


def scored_links(links: Sequence[Link], cells: np.ndarray) -> dict[int, tuple[Categories, np.ndarray]]:
    """`scored_link`, for each column of many levels."""
    many = [
        column
        for column, link in enumerate(links)
        if isinstance(link, Categories) and len(link.values) > MOST_INDICATED
    ]
    if not many:
        return {}
    few = [_coordinates(link, cells[column]) for column, link in enumerate(links) if column not in many]
    others = np.vstack([cells[:0], *few])
    return {column: scored_link(cells[column], len(links[column].values), others) for column in many}


def _coordinates(link: Link, cells: np.ndarray) -> np.ndarray:
    return link.coordinates(
        np.where(is_beyond(link, cells), np.nan, cells) if isinstance(link, Numbers) else cells
    )
