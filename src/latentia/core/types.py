"""The types of the arguments that many public functions share."""

import os
from collections.abc import Hashable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

#: Rows: anything that NumPy can read, frames and tensors among them, a sparse matrix, or files.
Rows: TypeAlias = ArrayLike | sparray | spmatrix | os.PathLike[str] | Sequence[os.PathLike[str]]
#: Rows in the kind of array or frame that the user gave, which only the running program knows.
OwnRows: TypeAlias = Any
#: A number for each row, or the name of a column that holds them.
PerRow: TypeAlias = ArrayLike | None
#: One candidate: its size, its criteria and, as "model", its fitted estimator.
SelectionRow: TypeAlias = dict[str, Any]
ColumnName: TypeAlias = Hashable
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
#: One number of components, or several to choose from.
Counts: TypeAlias = int | Sequence[int] | Literal["auto"]
Starts: TypeAlias = int | Literal["auto"]
Criterion: TypeAlias = Literal["groups", "bic", "aic", "icl"]

MAX_COMPONENTS = 5_000
