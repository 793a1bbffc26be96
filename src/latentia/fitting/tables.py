"""Mixtures and hidden Markov models to be fitted: their sizes, families, priors and given values."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import as_numbers, check_all
from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.families import FamilyChoice, PriorChoice
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Structured
from latentia.families.gaussian.structures import CODES, Structure
from latentia.fitting.fit import Specification, Trial
from latentia.fitting.options import Options
from latentia.fitting.priors import Priors
from latentia.fitting.repair import Fit, Fitter
from latentia.fitting.result import FittedTable, finished
from latentia.fitting.screening.outliers import RowMask, stray_rows
from latentia.fitting.screening.preparation import Prepared, prepare
from latentia.fitting.search.many_components import has_many_components
from latentia.fitting.search.searcher import TableSearcher
from latentia.fitting.selection import CRITERIA, Selection
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import Input
from latentia.models.emissions import Emissions
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.markov import FittedChain
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.markov import HiddenMarkovModel, chain_domains
from latentia.models.latents.mixture import MixtureModel
from latentia.models.latents.partitioned import Common, TableModel, starting_title
from latentia.models.starts.partitions import NAMED_KINDS
from latentia.models.weights import Proportions

_TYPICAL_COUNT = 10  # Sizes the blocks when the number of components is yet to be chosen.


@dataclass(frozen=True, kw_only=True)
class TableSpecification(Specification[Prepared, TableSearcher, TableModel, FittedTable]):
    #: The latent structure's parameters that take a Dirichlet prior.
    dirichlet_parts: ClassVar[tuple[str, ...]]
    fitted_type: ClassVar[type]

    counts: list[int] | None  # None goes on while the criterion improves.
    covariance_type: str
    ridge: float | None  # None stands for floors and repairs.
    last: FittedTable | None  # A fit to go on from.
    family: FamilyChoice = "gaussian"
    criterion: str = "bic"
    prior: PriorChoice = None
    init: Mapping[str, ArrayLike] | None = None
    fixed: Iterable[str] | str = ()
    start_kind: str = "auto"

    def __post_init__(self) -> None:
        settings.one_of("criterion", self.criterion, CRITERIA)
        settings.one_of("init_params", self.start_kind, ("auto", *NAMED_KINDS))

    # The steps of a fit

    def screen(self, source: Input, strays: RowMask | None = None) -> Prepared:
        """Give each column its family, and set aside the rows and columns that would wreck a fit."""
        # With a choice of structures, rows and columns are screened as for the most general.
        structure = "full" if self.covariance_type == "auto" else self.covariance_type
        Structure.named(structure)
        layout = lay_out(source, self.family)
        groups = [(self._configured(family, structure), columns) for family, columns in layout.groups]
        most = max(self.counts or [_TYPICAL_COUNT])
        return prepare(source, replace(layout, groups=groups), most, self.ridge is None, strays)

    def searcher(
        self, rows: Prepared, engine: Engine, rng: np.random.Generator, options: Options
    ) -> TableSearcher:
        return TableSearcher.of(rows, engine, rng, options)

    def choose(self, rows: Prepared, searcher: TableSearcher) -> list[Trial[TableModel]]:
        fitter = Fitter(searcher, may_repair=self.ridge is None)
        selection = Selection(
            fitter, partial(self.build, rows), self.criterion, self.objective_is_likelihood(rows)
        )
        if self.last:
            return selection.only(self._resumed(rows, fitter, self.last), self.last.covariance_type)
        return selection.choose(self._feasible_counts(rows), self._structures(rows))

    def screen_again(
        self, source: Input, searcher: TableSearcher, best: Trial[TableModel]
    ) -> Prepared | None:
        if self.ridge is not None or has_many_components(best.model):
            return None
        strays = stray_rows(
            best.model, best.run.parameters, best.run.statistics.counts[0], searcher.sample(best.model)
        )
        return self.screen(source, strays) if strays else None

    def fitted(self, rows: Prepared, trial: Trial[TableModel], diagnostics: Diagnostics) -> FittedTable:
        may_sort = self.objective_is_likelihood(rows) and self.last is None
        return finished(self.fitted_type, rows, trial, diagnostics, may_sort)

    # One candidate

    def build(self, prepared: Prepared, n_components: int, structure: str) -> TableModel:
        families = [
            self._configured(family, structure) if _inherits_structure(family) else family
            for family in prepared.families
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
        common = Common(
            emissions=priors.applied_to(emissions, n_components),
            n_components=n_components,
            fixed=fixed,
            given=given,
            start_kind=self.start_kind,
            row_weight=prepared.survey.row_weight,
        )
        return self.latent_model(priors, common)

    @abstractmethod
    def latent_model(self, priors: Priors, common: Common) -> TableModel: ...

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

    def _configured(self, family: AnyFamily, structure: str) -> AnyFamily:
        return family.configured(structure, self.ridge) if isinstance(family, Structured) else family

    def _feasible_counts(self, prepared: Prepared) -> list[int] | None:
        label, counts = prepared.survey.largest_label, self.counts
        if counts and label >= counts[-1]:
            raise InputError(
                f"There is a label {label}, but the components are numbered from 0 to {counts[-1] - 1}"
            )
        return counts and [count for count in counts if count > label]

    def _structures(self, prepared: Prepared) -> list[str]:
        sizes = [len(family.columns) for family in prepared.families if _inherits_structure(family)]
        if self.covariance_type != "auto" or not sizes:
            return [self.covariance_type]
        return list(CODES[::-1]) if max(sizes) > 1 else ["VII", "EII"]

    def _resumed(self, prepared: Prepared, fitter: Fitter, last: FittedTable) -> Fit:
        model, counts = self.build(prepared, last.n_components, last.covariance_type), self.counts
        dropped = [
            repair
            for repair in last.diagnostics.repairs
            if counts and (repair.kind, repair.n_components) == ("dropped", counts[-1])
        ]
        if (
            _layout_of(model) != _layout_of(last.model)
            or self.covariance_type not in ("auto", last.covariance_type)
            or (counts and last.n_components not in counts and not dropped)
        ):
            raise InputError(
                "warm_start needs the same columns, levels, families, n_components and covariance_type "
                "as the last fit"
            )
        model.check(last.parameters, "For warm_start, the last fit's {}".format)
        resumed = fitter.warm(model, last)
        return replace(resumed, repairs=(*dropped, *resumed.repairs))


@dataclass(frozen=True, kw_only=True)
class MixtureSpecification(TableSpecification[FittedMixture]):
    dirichlet_parts = ("weights",)
    fitted_type = FittedMixture

    def latent_model(self, priors: Priors, common: Common) -> MixtureModel:
        counts = priors.pseudo_counts({"weights": (common["n_components"],)})
        return MixtureModel(weighting=Proportions(counts.get("weights", 0.0)), **common)


@dataclass(frozen=True, kw_only=True)
class MarkovSpecification(TableSpecification[FittedChain]):
    dirichlet_parts = ("startprob", "transmat")
    fitted_type = FittedChain

    n_mix: int = 1

    def latent_model(self, priors: Priors, common: Common) -> HiddenMarkovModel:
        domains, given = chain_domains(common["n_components"], self.n_mix), common["given"]
        check_all(domains, given, starting_title)
        return HiddenMarkovModel(
            n_mix=self.n_mix,
            prior_counts=priors.pseudo_counts({name: domains[name].shape for name in self.dirichlet_parts}),
            allowed={name: given[name] > 0 for name in domains if name in given},
            **common,
        )


def _inherits_structure(family: AnyFamily) -> bool:
    return isinstance(family, Structured) and family.inherits_structure


def _layout_of(model: TableModel) -> list[tuple[object, ...]]:
    """What gives each of the parameters' columns its meaning."""
    return [(family.name, family.columns.names, family.columns.levels) for family in model.emissions.families]
