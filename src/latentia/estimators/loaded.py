"""What a type checker knows of the result of `latentia.load`. Nothing here runs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.core.files import FilePath
from latentia.core.types import PerRow, Rows

if TYPE_CHECKING:
    # A union of the saved classes would reject `.predict`, which some of them lack. With this base the
    # usual methods have their types, the others pass, and the result may be declared as any one class.
    class LoadedModel(Any):
        n_components_: int
        log_likelihood_: float
        converged_: bool

        def save(self, path: FilePath) -> None: ...

        def predict(self, X: Rows, lengths: PerRow = None) -> np.ndarray: ...

        def predict_proba(self, X: Rows, lengths: PerRow = None) -> np.ndarray: ...

        def score_samples(self, X: Rows, lengths: PerRow = None) -> np.ndarray: ...

        def score(self, X: Rows, *per_row: PerRow, **named: PerRow) -> float: ...

        def log_likelihood(self, X: Rows, *per_row: PerRow, **named: PerRow) -> float: ...
