"""Checkpoints: a journal of the batches of runs that climb over all the rows.

The search on the sample is short, and repeats exactly from its seed, so a resumed fit does it again.
It then takes the finished batches from the journal, and goes on with the one that was under way.
"""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from latentia.core.archive import Document, read_archive, write_archive
from latentia.core.errors import InputError, ModelFileError
from latentia.core.protocols import D, Model, P, S
from latentia.core.section import Section
from latentia.core.trees import Tree, named_leaves, take, with_leaves
from latentia.engine import settings
from latentia.engine.loop import Batch
from latentia.engine.progress import Progress
from latentia.engine.state import Run, State, Stop
from latentia.engine.steps import Secants
from latentia.fitting.options import Options

SECONDS_BETWEEN_SAVES = 5.0
_FREE_TO_CHANGE = ("checkpoint", "n_jobs", "verbose", "random_state")


@dataclass
class Checkpoint:
    path: Path
    fingerprint: str
    seed: int  # An unseeded fit resumes with the one that it first drew.
    journal: list[Section] = field(default_factory=list)  # What the file held.
    batches: list[tuple[Batch[Any, Any], int]] = field(default_factory=list)  # With the rows visited so far.
    n_begun: int = 0
    saved_at: float = -np.inf

    @classmethod
    def open(cls, options: Options, digest: bytes) -> "Checkpoint":
        path, seed = Path(options.checkpoint or ""), options.random_state
        fingerprint = _fingerprint(options.arguments, digest)
        if not path.exists():
            drawn = settings.generator_from(seed).integers(2**63)
            return cls(path, fingerprint, int(seed if isinstance(seed, Integral) else drawn))

        def interpret(document: Document) -> "Checkpoint":
            saved = Section(document).section("checkpoint")
            return cls(path, saved.get("fingerprint", str), saved.whole("seed"), saved.sections("batches"))

        try:
            checkpoint = read_archive(path, interpret)
        except ModelFileError as error:
            raise InputError(
                f"{path} is not a checkpoint, and is left as it is. Choose another path"
            ) from error
        if checkpoint.fingerprint != fingerprint:
            raise InputError(
                f"{path} is not a checkpoint of this data with these arguments. Delete it, "
                "or choose another path"
            )
        return checkpoint

    def resume(self, model: Model[P, S, D], start: State[P, S], progress: Progress) -> Batch[P, S] | None:
        self.n_begun += 1
        if self.n_begun > len(self.journal):
            return None
        saved = self.journal[self.n_begun - 1]
        state = _restored(saved.section("state"), start)
        batch = Batch(state, n_active=saved.whole("n_active", below=len(state.objective) + 1))
        if batch.n_active and saved.has("secants"):
            batch.secants = _restored(
                saved.section("secants"), Secants.begin(model, state, state), len(state.objective)
            )
        for run in saved.sections("finished"):
            end, stop = _restored(run.section("state"), start, 1), Stop(run.whole("stop"))
            batch.finished.append(Run(end, 0, stop.value, run.whole("n_collapsed"), run.number("handicap")))
        progress.rows_visited = saved.whole("rows_visited")
        self.batches.append((batch, progress.rows_visited))
        return batch

    def update(self, batch: Batch[P, S], progress: Progress) -> None:
        self.batches[self.n_begun - 1 :] = [(batch, progress.rows_visited)]
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            batches = [_saved(*entry) for entry in self.batches]
            write_archive(
                {"checkpoint": {"fingerprint": self.fingerprint, "seed": self.seed, "batches": batches}},
                self.path,
            )
            self.saved_at = time.monotonic()

    def finish(self) -> None:
        self.path.unlink(missing_ok=True)


def _saved(batch: Batch[P, S], rows_visited: int) -> Document:
    finished: list[Document] = [
        {
            "state": named_leaves(take(run.batch, [run.index])),
            "stop": run.stop,
            "n_collapsed": run.n_collapsed,
            "handicap": run.handicap,
        }
        for run in batch.finished
    ]
    return {
        "state": named_leaves(batch.state),
        "secants": None if batch.secants is None else named_leaves(batch.secants),
        "finished": finished,
        "n_active": batch.n_active,
        "rows_visited": rows_visited,
    }


def _restored(saved: Section, like: Tree, n_runs: int | None = None) -> Tree:
    """Arrays like those in `like`, but for the number of runs and the trace's length."""
    n_runs, named = n_runs or len(saved.get("objective", np.ndarray)), {}
    for name, leaf in named_leaves(like).items():
        found = saved.get(name, np.ndarray)
        shape = (n_runs, *(found.shape[-1:] if name == "trace" else leaf.shape[1:]))
        if found.shape != shape or found.dtype != leaf.dtype:
            raise saved.refusal(name, f"be {leaf.dtype} of the shape {shape}. Delete the checkpoint")
        named[name] = np.ascontiguousarray(found)
    return with_leaves(like, named)


def _fingerprint(arguments: Mapping[str, object], digest: bytes) -> str:
    seed = arguments["random_state"]
    deciding = {name: value for name, value in arguments.items() if name not in _FREE_TO_CHANGE}
    with np.printoptions(threshold=2**62, precision=17):
        described = repr([deciding, int(seed) if isinstance(seed, Integral) else None])
    return hashlib.sha256(described.encode() + digest).hexdigest()
