"""What is to be fitted: the candidates' sizes and structures, their families, priors and given values."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import as_numbers, check_all
from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.families import Family, FamilyChoice, Gaussian, PriorChoice
from latentia.families.gaussian.structures import CODES, Structure
from latentia.fitting.given import starting_title
from latentia.fitting.outliers import Selector
from latentia.fitting.preparation import Prepared, prepare
from latentia.fitting.priors import Priors
from latentia.fitting.selection import CRITERIA
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import Input
from latentia.models.emissions import Emissions
from latentia.models.hmm import HiddenMarkovModel
from latentia.models.latent import LatentModel
from latentia.models.mixture import MixtureModel
from latentia.models.partitions import NAMED_KINDS
from latentia.models.weights import Proportions

_TYPICAL_COUNT = 10  # Sizes the blocks when the number of components is yet to be chosen.


class Shared(TypedDict):
    """What every latent structure is built from."""

    emissions: Emissions
    n_components: int
    fixed: frozenset[str]
    given: dict[str, np.ndarray]
    start_kind: str


@dataclass(frozen=True, kw_only=True)
class Specification(ABC):
    #: The latent structure's parameters that take a Dirichlet prior.
    dirichlet_parts: ClassVar[tuple[str, ...]]

    counts: list[int] | None  # None goes on while the criterion improves.
    covariance_type: str
    ridge: float | None  # None stands for floors and repairs.
    family: FamilyChoice = "gaussian"
    criterion: str = "bic"
    prior: PriorChoice = None
    init: Mapping[str, ArrayLike] | None = None
    fixed: Iterable[str] | str = ()
    start_kind: str = "auto"

    def __post_init__(self) -> None:
        settings.one_of("criterion", self.criterion, CRITERIA)
        settings.one_of("init_params", self.start_kind, ("auto", *NAMED_KINDS))

    @abstractmethod
    def latent_model(self, priors: Priors, shared: Shared) -> LatentModel: ...

    def screen(self, source: Input, strays: Selector | None) -> Prepared:
        """Give each column its family, and set aside the rows and columns that would wreck a fit."""
        # With a choice of structures, rows and columns are screened as for the most general.
        structure = "full" if self.covariance_type == "auto" else self.covariance_type
        Structure.named(structure)
        layout = lay_out(source, self.family)
        groups = [(self._configured(family, structure), columns) for family, columns in layout.groups]
        most = max(self.counts or [_TYPICAL_COUNT])
        return prepare(source, replace(layout, groups=groups), most, self.ridge is None, strays)

    def feasible_counts(self, prepared: Prepared) -> list[int] | None:
        label, counts = prepared.survey.largest_label, self.counts
        if counts and label >= counts[-1]:
            raise InputError(
                f"There is a label {label}, but the components are numbered from 0 to {counts[-1] - 1}"
            )
        return counts and [count for count in counts if count > label]

    def structures(self, prepared: Prepared) -> list[str]:
        sizes = [len(f.centre) for f in prepared.families if isinstance(f, Gaussian) and f.follows]
        if self.covariance_type != "auto" or not sizes:
            return [self.covariance_type]
        return list(CODES[::-1]) if max(sizes) > 1 else ["VII", "EII"]

    def build(self, prepared: Prepared, n_components: int, structure: str) -> LatentModel:
        """One candidate."""
        families = [
            replace(f, covariance_type=structure) if isinstance(f, Gaussian) and f.follows else f
            for f in prepared.families
        ]
        names = [self.fixed] if isinstance(self.fixed, str) else self.fixed or ()
        fixed = frozenset(name.rstrip("_") for name in names)
        emissions = Emissions(tuple(families)).holding(fixed)
        given = self.starting_values(prepared, n_components, structure)
        if "weights" in fixed:
            given.setdefault("weights", np.full(n_components, 1 / n_components))
        if lacking := sorted(fixed - set(given)):
            raise InputError(f"{lacking[0]!r} is fixed, but has no starting value to be held at")
        priors = Priors.of(self.prior, emissions, self.dirichlet_parts)
        shared = Shared(
            emissions=priors.applied_to(emissions, n_components),
            n_components=n_components,
            fixed=fixed,
            given=given,
            start_kind=self.start_kind,
        )
        return self.latent_model(priors, shared)

    def starting_values(self, prepared: Prepared, n_components: int, structure: str) -> dict[str, np.ndarray]:
        if self.init is not None and not isinstance(self.init, Mapping):
            raise InputError(
                f"init must be a dict of starting values by name, not {type(self.init).__name__}"
            )
        given = {str(name).rstrip("_"): values for name, values in (self.init or {}).items()}
        return {name: as_numbers(values, starting_title(name)).copy() for name, values in given.items()}

    def objective_is_likelihood(self, prepared: Prepared) -> bool:
        """If not, the objective also tells the components apart, so their order is not free."""
        return not self.prior and prepared.survey.largest_label < 0

    def _configured(self, family: Family, structure: str) -> Family:
        if not isinstance(family, Gaussian):
            return family
        follows = family.covariance_type is None
        return replace(
            family, covariance_type=family.covariance_type or structure, ridge=self.ridge, follows=follows
        )


@dataclass(frozen=True, kw_only=True)
class MixtureSpecification(Specification):
    dirichlet_parts = ("weights",)

    def latent_model(self, priors: Priors, shared: Shared) -> MixtureModel:
        weighting = Proportions(priors.pseudo_counts("weights", (shared["n_components"],)))
        return MixtureModel(weighting=weighting, **shared)


@dataclass(frozen=True, kw_only=True)
class MarkovSpecification(Specification):
    dirichlet_parts = ("startprob", "transmat")

    n_mix: int = 1

    def latent_model(self, priors: Priors, shared: Shared) -> HiddenMarkovModel:
        size = shared["n_components"]
        model = HiddenMarkovModel(
            n_mix=self.n_mix,
            imagined_firsts=priors.pseudo_counts("startprob", (size,)),
            imagined_transitions=priors.pseudo_counts("transmat", (size, size)),
            **shared,
        )
        # The model reads its structural zeros from these before any start is made.
        check_all(model.chain_domains, model.given, starting_title)
        return model
