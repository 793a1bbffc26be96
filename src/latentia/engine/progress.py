"""The count of passes, and the progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tqdm import tqdm


@dataclass
class Progress:
    rows_visited: int = 0
    bar: "tqdm | None" = None

    def record(self, n_rows: int, objective: np.ndarray | None = None) -> None:
        self.rows_visited += n_rows
        if self.bar is not None and objective is not None:
            self.bar.set_postfix_str(f"objective {np.fmax.reduce(objective):.4f}", refresh=False)
            self.bar.update()

    def announce(self, stage: str) -> None:
        if self.bar is not None:
            self.bar.set_description(stage, refresh=False)

    def n_passes(self, n_rows: int) -> int:
        """A pass over a sample counts as its share of a pass over all `n_rows`."""
        return -(-self.rows_visited // n_rows)


@contextmanager
def showing_progress(verbose: int | None) -> Iterator[Progress]:
    """None shows a bar on a terminal once a fit has taken two seconds."""
    if not verbose and not (verbose is None and sys.stderr and sys.stderr.isatty()):
        yield Progress()
        return
    from tqdm import tqdm

    with tqdm(desc="EM", unit=" steps", delay=0 if verbose else 2, leave=bool(verbose)) as bar:
        yield Progress(bar=bar)
