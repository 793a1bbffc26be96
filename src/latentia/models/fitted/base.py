"""What every model that EM has fitted shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from latentia.core.archive import Document
from latentia.core.domains import Domain
from latentia.core.protocols import D, Model, P, S
from latentia.core.section import Section
from latentia.core.trees import ArrayTree, named_leaves
from latentia.inputs.opening import Input
from latentia.models.fitted.diagnostics import Diagnostics


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ABC, Generic[P, S, D]):
    """Immutable."""

    model: Model[P, S, D]
    parameters: P  # Of one run.
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    total_weight: float = 0.0  # Of the rows so far.
    #: For online EM to go on from, as `running` gives them. None if there are none that are sums.
    statistics: Mapping[str, np.ndarray] | None = None

    @property
    @abstractmethod
    def n_components(self) -> int: ...

    @abstractmethod
    def dataset(self, source: Input) -> D:
        """The rows, for many passes."""

    @abstractmethod
    def log_likelihood_of(self, parameters: P, data: D) -> float: ...

    def with_statistics(self, statistics: S) -> Self:
        return replace(self, statistics=running(statistics))

    def updated(self, parameters: P, statistics: S, batch: D) -> Self:
        """After an online step."""
        return replace(
            self,
            parameters=parameters,
            diagnostics=self.diagnostics.after_online_step(self.log_likelihood_of(parameters, batch)),
            total_weight=self.total_weight + batch.total_weight,
        ).with_statistics(statistics)

    def saved(self) -> Document:
        return {
            "diagnostics": self.diagnostics.saved(),
            "total_weight": self.total_weight,
            "statistics": self.statistics,
        }

    def with_history(self, saved: Section) -> Self:
        """With what `FittedModel.saved` wrote. Only a batch can check the statistics' shapes."""
        statistics = saved.named_arrays("statistics") if saved.has("statistics") else None
        for name, sums in (statistics or {}).items():
            saved.section("statistics").array(name, Domain(sums.shape))
        return replace(
            self,
            diagnostics=Diagnostics.restored(saved.section("diagnostics")),
            total_weight=saved.number("total_weight", 1e-300 if statistics else 0),
            statistics=statistics,
        )

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached."""
        return {own.name: getattr(self, own.name) for own in fields(self)}


Fitted = TypeVar("Fitted", bound=FittedModel[Any, Any, Any])


def running(statistics: ArrayTree) -> dict[str, np.ndarray]:
    """One run's statistics by name, so that a file needs none of their classes."""
    return {name: sums[0] for name, sums in named_leaves(statistics).items()}
