"""How a fit went."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, cast, get_args

import numpy as np

from latentia.core.archive import Document
from latentia.core.protocols import P, S
from latentia.core.section import Section
from latentia.engine.state import Run

RepairKind = Literal["reseeded", "shrunk", "dropped"]

_ONLINE_HISTORY = 1000  # Steps. A model may be updated for ever.


class Repair(NamedTuple):
    kind: RepairKind
    n_components: int  # Before it.
    note: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnostics:
    """The defaults are those of a model whose parameters were given."""

    converged: bool = True
    stop_reason: str | None = None
    n_iter: int = 0
    n_passes: int | None = None
    log_likelihood: float | None = None
    history: np.ndarray | None = None  # The objective after each step.
    notes: tuple[str, ...] = ()  # All that the user should know, the repairs among it.
    repairs: tuple[Repair, ...] = ()

    @classmethod
    def of(cls, run: Run[P, S], log_likelihood: float, n_passes: int, repairs: tuple[Repair, ...]) -> Self:
        return cls(
            converged=run.converged,
            stop_reason=run.stop_reason,
            n_iter=run.n_steps,
            n_passes=n_passes,
            log_likelihood=log_likelihood,
            history=run.trace[1:],
            notes=tuple(repair.note for repair in repairs),
            repairs=repairs,
        )

    def after_online_step(self, log_likelihood: float) -> Self:
        """`log_likelihood` is the batch's, which cost a second pass over it."""
        history = np.append([] if self.history is None else self.history, log_likelihood)
        return replace(
            self,
            converged=False,
            stop_reason="online",
            n_iter=self.n_iter + 1,
            n_passes=(self.n_passes or 0) + 2,
            log_likelihood=log_likelihood,
            history=history[-_ONLINE_HISTORY:],
        )

    def saved(self) -> Document:
        return {
            "converged": self.converged,
            "stop_reason": self.stop_reason,
            "n_iter": self.n_iter,
            "n_passes": self.n_passes,
            "log_likelihood": self.log_likelihood,
            "history": self.history,
            "notes": self.notes,
            "repairs": [repair._asdict() for repair in self.repairs],
        }

    @classmethod
    def restored(cls, saved: Section) -> Self:
        repairs = [
            Repair(
                cast(RepairKind, own.choice("kind", get_args(RepairKind))),
                own.whole("n_components"),
                own.get("note", str),
            )
            for own in saved.sections("repairs")
        ]
        return cls(
            converged=saved.get("converged", bool),
            stop_reason=saved.optional("stop_reason", str),
            n_iter=saved.whole("n_iter"),
            n_passes=saved.optional("n_passes", int),
            log_likelihood=saved.optional("log_likelihood", float),
            history=saved.vector("history") if saved.has("history") else None,
            notes=tuple(saved.texts("notes")),
            repairs=tuple(repairs),
        )
