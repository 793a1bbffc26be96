"""Checkpoints: a journal of the climbs over all the rows.

The search on the sample is short, and repeats exactly from its seed, so a resumed fit does it again.
It then takes the finished climbs from the journal, and goes on with the one that was under way.
"""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError, ModelFileError
from latentia.core.files import FilePath
from latentia.core.storage import read_model, stored, write_model
from latentia.engine.loop import Climb
from latentia.engine.progress import Progress
from latentia.fitting.preparation import Prepared

SECONDS_BETWEEN_SAVES = 5.0
_FREE_TO_CHANGE = ("checkpoint", "n_jobs", "verbose", "random_state")


@stored
@dataclass
class Journal:
    fingerprint: str
    seed: int
    climbs: list[tuple[Climb, int]] = field(default_factory=list)  # Each with the rows visited so far.


@dataclass
class Checkpoint:
    path: Path
    journal: Journal
    n_begun: int = 0
    saved_at: float = -np.inf

    @classmethod
    def open(
        cls, path: FilePath, prepared: Prepared, arguments: Mapping[str, object], rng: np.random.Generator
    ) -> "Checkpoint":
        """`arguments` are all that decides the fit besides the rows."""
        path, fingerprint = Path(path), _fingerprint(prepared, arguments)
        if not path.exists():
            return cls(
                path,
                Journal(
                    fingerprint,
                    -1 if isinstance(arguments["random_state"], Integral) else int(rng.integers(2**63)),
                ),
            )
        try:
            journal = read_model(path, {})
        except ModelFileError as error:
            raise InputError(
                f"{path} is not a checkpoint, and is left as it is. Choose another path"
            ) from error
        if not isinstance(journal, Journal) or journal.fingerprint != fingerprint:
            raise InputError(
                f"{path} is not a checkpoint of this data with these arguments. Delete it, "
                "or choose another path"
            )
        return cls(path, journal)

    def generator(self, seeded: np.random.Generator) -> np.random.Generator:
        """An unseeded fit resumes with the seed that it first drew."""
        return seeded if self.journal.seed < 0 else np.random.default_rng(self.journal.seed)

    def resume(self, progress: Progress) -> Climb | None:
        """The next climb, if the journal has it."""
        self.n_begun += 1
        if self.n_begun > len(self.journal.climbs):
            return None
        climb, progress.rows_visited = self.journal.climbs[self.n_begun - 1]
        return climb

    def update(self, climb: Climb, progress: Progress) -> None:
        self.journal.climbs[self.n_begun - 1 :] = [(climb, progress.rows_visited)]
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            write_model(self.journal, self.path)
            self.saved_at = time.monotonic()

    def finish(self) -> None:
        self.path.unlink(missing_ok=True)


def _fingerprint(prepared: Prepared, arguments: Mapping[str, object]) -> str:
    """Of every cell, which costs one more pass: any sample would miss a change to the other rows."""
    seed = arguments["random_state"]
    settings = {name: value for name, value in arguments.items() if name not in _FREE_TO_CHANGE}
    with np.printoptions(threshold=2**62, precision=17):
        described = repr(
            [settings, int(seed) if isinstance(seed, Integral) else None, prepared.schema.fields]
        )
    return hashlib.sha256(
        described.encode() + b"".join(prepared.all_rows.blocks.collect(_digest))
    ).hexdigest()


def _digest(block: Block) -> bytes:
    values = block.values
    cells = [values.data, values.indices, values.indptr] if block.is_sparse else [values]
    digest = hashlib.sha256()
    for part in [*cells, block.weights, block.labels, block.bounds]:
        digest.update(b"none" if part is None else np.ascontiguousarray(part).data)
    return digest.digest()
