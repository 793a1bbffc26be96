"""Models of tables to be fitted: their sizes, families, priors and given values."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.block import Block
from latentia.core.domains import as_numbers
from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.families import FamilyChoice, Gaussian, PriorChoice
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Structured
from latentia.families.gaussian.factor import FACTOR, FactorGaussian, suggested_factors
from latentia.families.gaussian.structures import CODES, Structure
from latentia.families.regression.base import Regression
from latentia.fitting.automatic import columns as automatic
from latentia.fitting.automatic import responses
from latentia.fitting.automatic.choice import choose_groups
from latentia.fitting.automatic.rivals import Contest
from latentia.fitting.fit import Specification, Trial
from latentia.fitting.options import Options
from latentia.fitting.priors import COVARIATES, Priors, has_prior_on_rates
from latentia.fitting.repair import Fit, Fitter
from latentia.fitting.result import FittedTable, finished
from latentia.fitting.screening.outliers import RowMask, stray_rows
from latentia.fitting.screening.preparation import Prepared, prepare
from latentia.fitting.search.many_components import has_many_components
from latentia.fitting.search.searcher import TableSearcher
from latentia.fitting.selection import CRITERIA, Selection
from latentia.inputs.conditioning import Given
from latentia.inputs.layout import Plan, plan_for
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.emissions import Emissions
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.conditional import mixture_for
from latentia.models.latents.mixture import MixtureModel
from latentia.models.latents.partitioned import Common, TableModel, starting_title
from latentia.models.starts.partitions import NAMED_KINDS
from latentia.models.weights import Proportions

GROUPS = "groups"
_MOST_FULL, _MOST_TIED = 40, 100  # Gaussian columns, for these structures to be among the default's choices.
_MOST_HURDLES = 8  # Likewise. With more, nearly every row has its own pattern of gaps in the block.
_TYPICAL_COUNT = 10  # Sizes the blocks when the number of components is yet to be chosen.


@dataclass(frozen=True, kw_only=True)
class TableSpecification(Specification[Prepared, TableSearcher, TableModel, FittedTable]):
    #: The latent structure's parameters that take a Dirichlet prior.
    dirichlet_parts: ClassVar[tuple[str, ...]]
    fitted_type: ClassVar[type]

    counts: list[int] | None  # None goes on while the criterion improves.
    covariance_type: str | None
    ridge: float | None  # None stands for floors and repairs.
    last: FittedTable | None  # A fit to go on from.
    family: FamilyChoice = "gaussian"
    given: Given = Given()  # noqa: RUF009
    n_factors: int | None = None
    criterion: str | None = "bic"
    prior: PriorChoice = None
    init: Mapping[str, ArrayLike] | None = None
    fixed: Iterable[str] | str = ()
    start_kind: str = "auto"
    may_choose: bool = True  # If not, automatic columns get the plain families.

    def __post_init__(self) -> None:
        settings.one_of("criterion", "bic" if self.criterion is None else self.criterion, (GROUPS, *CRITERIA))
        if self.n_factors is not None:
            settings.whole_number("n_factors", self.n_factors, 1)
            if self.covariance_type != FACTOR:
                raise InputError('n_factors needs covariance_type="factor"')
        settings.one_of("init_params", self.start_kind, ("auto", *NAMED_KINDS))

    # The steps of a fit

    def screen(self, source: Input) -> Prepared:
        """Give each column its family, and set aside the rows and columns that would wreck a fit."""
        plan = self.plan(source)
        if self.last:
            return self.prepared(source, automatic.like(plan, self.last))
        if not self._chooses(plan):
            wants_rates = any("rates" in str(name) for name in self.init or ()) or has_prior_on_rates(
                self.prior
            )
            return self.prepared(source, automatic.as_plain(plan, wants_rates))
        rows = self.first_look(source, plan)
        cells = cells_of(rows, rows.survey.distinct_rows)
        plan = self.revised(None, automatic.at_first_sight(rows.plan, cells), cells)
        if plan.conditions.is_regression:
            return self._revised(source, rows, responses.for_regression(plan))
        return self._revised(source, rows, automatic.without_orders(plan) if self._judges_within else plan)

    def plan(self, source: Input) -> Plan:
        return plan_for(source, self.family, self.given)

    def first_look(self, source: Input, plan: Plan) -> Prepared:
        """The rows, as the evidence for the automatic columns' families."""
        return self.prepared(source, plan)

    def revised(self, contest: Contest | None, plan: Plan, cells: automatic.Cells) -> Plan:
        """The latent structure's say on the families' plan: at first sight, and then after a fit."""
        return plan

    def prepared(self, source: Input, plan: Plan, strays: RowMask | None = None) -> Prepared:
        # With a choice of structures, rows and columns are screened as for the most general.
        n_measured = sum(isinstance(own.recoding.family, Structured) for own in plan.choices.values())
        is_wide = self.covariance_type is None and self._chooses(plan) and n_measured > _MOST_TIED
        structure = (
            "diag" if is_wide else {"auto": "full", FACTOR: "diag"}.get(self._structure, self._structure)
        )
        Structure.named(structure)
        layout = plan.layout()
        groups = [(self._configured(family, structure), columns) for family, columns in layout.groups]
        most = max(self.counts or [_TYPICAL_COUNT])
        return prepare(source, plan, replace(layout, groups=groups), most, self.ridge is None, strays)

    def searcher(
        self, rows: Prepared, engine: Engine, rng: np.random.Generator, options: Options
    ) -> TableSearcher:
        return TableSearcher.of(rows, engine, rng, options)

    def choose(self, rows: Prepared, searcher: TableSearcher) -> list[Trial[TableModel]]:
        fitter, build = Fitter(searcher, may_repair=self.ridge is None), partial(self.build, rows)
        criterion = self.criterion or (GROUPS if self._chooses(rows.plan) else "bic")
        is_likelihood = self.objective_is_likelihood(rows)
        selection = Selection(fitter, build, "bic" if criterion == GROUPS else criterion, is_likelihood)
        if self.last:
            return selection.only(self._resumed(rows, fitter, self.last), self.last.covariance_type)
        counts, structures = self._feasible_counts(rows), self._structures(rows)
        if criterion == GROUPS and not (counts and len(counts) == len(structures) == 1):
            return choose_groups(
                fitter,
                build,
                counts,
                structures,
                is_likelihood,
                rows.plan.conditions,
                lambda fit: bool(self._better_plan(rows, fit.model, fit.run.parameters)),
            )
        return selection.choose(counts, structures)

    def screen_again(
        self, source: Input, rows: Prepared, searcher: TableSearcher, best: Trial[TableModel]
    ) -> Prepared | None:
        model, parameters = best.model, best.run.parameters
        if plan := self._better_plan(rows, model, parameters):
            return replace(self.prepared(source, plan), is_final=True)
        if self.ridge is not None or has_many_components(model):
            return None
        strays = stray_rows(model, parameters, best.run.statistics.counts[0], searcher.sample(model))
        return replace(self.prepared(source, rows.plan, strays), is_final=True) if strays else None

    def _better_plan(self, rows: Prepared, model: TableModel, parameters: LatentParameters) -> Plan | None:
        """If the evidence within this fit's components calls for other families."""
        is_open = self._chooses(rows.plan) and self._judges_within and not (rows.is_final or self.last)
        if not is_open or has_many_components(model):
            return None
        plain = replace(self, prior=None, fixed=())
        structure = self._structures(rows)[0] if self.covariance_type != "auto" else "full"
        contest = Contest(
            rows, model, parameters, plain.prepared, lambda own, count: plain.build(own, count, structure)
        )
        if rows.plan.conditions.is_regression:
            return contest.once(
                lambda: responses.with_best_families(contest, cells_of(rows, rows.survey.distinct_rows))
            )
        block = rows.survey.distinct_rows
        is_diagonal = all(own.is_diagonal for own in model.emissions.having(Structured))
        shares, cells = model.responsibilities(parameters, block), cells_of(rows, block)
        plan = self.revised(
            contest, automatic.within_components(rows.plan, cells, shares, is_diagonal), cells
        )
        return None if plan.is_like(rows.plan) else plan

    def _revised(self, source: Input, rows: Prepared, plan: Plan) -> Prepared:
        if not plan.is_like(rows.plan):
            return self.prepared(source, plan)
        return replace(rows, plan=plan, schema=replace(rows.schema, fields=plan.layout().schema.fields))

    def _chooses(self, plan: Plan) -> bool:
        """Whether the evidence chooses. Starting values and priors are in a given model's terms."""
        is_described = bool(self.init) or not isinstance(self.prior, str | bool | None)
        return self.may_choose and not is_described and any(own.is_automatic for own in plan.choices.values())

    @property
    def _judges_within(self) -> bool:
        """Whether a fit's components are then evidence for the families."""
        return True

    @property
    def _structure(self) -> str:
        return "full" if self.covariance_type is None else self.covariance_type

    def fitted(self, rows: Prepared, trial: Trial[TableModel], diagnostics: Diagnostics) -> FittedTable:
        may_sort = self.objective_is_likelihood(rows) and self.last is None
        has_profiles = diagnostics.converged and (
            self._chooses(rows.plan)
            or rows.plan.conditions.is_regression
            or any(own.scale for own in rows.schema.fields)
        )
        return finished(self.fitted_type, rows, trial, diagnostics, may_sort, has_profiles)

    # One candidate

    def build(self, prepared: Prepared, n_components: int, structure: str) -> TableModel:
        families = [
            self._structured(family, structure, prepared) if _inherits_structure(family) else family
            for family in prepared.families
        ]
        names = [self.fixed] if isinstance(self.fixed, str) else self.fixed or ()
        fixed = frozenset(name.rstrip("_") for name in names)
        emissions, pool = prepared.emissions(families), prepared.survey.pool
        if self.prior and emissions.line_size:
            emissions = Emissions(
                tuple(own.scaled_to_residuals(pool) for own in emissions.having(Regression))
            )
        emissions = emissions.holding(fixed)
        given = self.starting_values(prepared, n_components, structure)
        if "weights" in fixed:
            given.setdefault("weights", np.full(n_components, 1 / n_components))
        if lacking := sorted(fixed - set(given)):
            raise InputError(f"{lacking[0]!r} is fixed, but has no starting value to be held at")
        priors = Priors.of(
            self.prior, emissions, self.dirichlet_parts + (COVARIATES,) * bool(prepared.schema.covariates)
        )
        common = Common(
            emissions=priors.applied_to(emissions, n_components),
            n_components=n_components,
            fixed=fixed,
            given=given,
            start_kind=self.start_kind,
            row_weight=prepared.survey.row_weight,
        )
        return self.latent_model(prepared.schema, priors, common)

    @abstractmethod
    def latent_model(self, schema: Schema, priors: Priors, common: Common) -> TableModel: ...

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

    def _structured(self, family: AnyFamily, structure: str, prepared: Prepared) -> AnyFamily:
        if structure != FACTOR:
            return self._configured(family, structure)
        if type(family) is not Gaussian:
            raise InputError(f'covariance_type="factor" is for Gaussian columns, not {family.name} ones')
        pool = prepared.survey.pool
        return FactorGaussian.of(
            family, self.n_factors or pool.remember(FACTOR, lambda: suggested_factors(family, pool))
        )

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
        if self.covariance_type is None and sizes and self._chooses(prepared.plan):
            return self._plain_structures(max(sizes), prepared)
        if self.covariance_type != "auto" or not sizes:
            return [self._structure]
        return list(CODES[::-1]) if max(sizes) > 1 else ["VII", "EII"]

    def _plain_structures(self, n_columns: int, prepared: Prepared) -> list[str]:
        """Those that the rows can support, at a cost that suits a default."""
        if n_columns == 1:
            # Tied lines would pave a band.
            return ["full"] if prepared.schema.predictors else ["full", "tied"]
        survey = prepared.survey
        n_rows = min(survey.data.total_weight / survey.row_weight, survey.n_distinct)
        n_markers = sum(field.point is not None for field in prepared.schema.fields)
        if n_columns > _MOST_TIED or n_rows < 3 * n_columns or n_markers > _MOST_HURDLES:
            return ["diag", "EEI"]
        return ["full", "tied", "diag", "EEI"][n_columns > _MOST_FULL :]

    def _resumed(self, prepared: Prepared, fitter: Fitter, last: FittedTable) -> Fit:
        model, counts = self.build(prepared, last.n_components, last.covariance_type), self.counts
        dropped = [
            repair
            for repair in last.diagnostics.repairs
            if counts and (repair.kind, repair.n_components) == ("dropped", counts[-1])
        ]
        if (
            _layout_of(model) != _layout_of(last.model)
            or _terms_of(prepared.schema) != _terms_of(last.schema)
            or self.covariance_type not in (None, "auto", last.covariance_type)
            or (counts and last.n_components not in counts and not dropped)
        ):
            raise InputError(
                "warm_start needs the same columns, levels, families, predictors, n_components and "
                "covariance_type as the last fit"
            )
        model.check(last.parameters, "For warm_start, the last fit's {}".format)
        resumed = fitter.warm(model, last)
        return replace(resumed, repairs=(*dropped, *resumed.repairs))


@dataclass(frozen=True, kw_only=True)
class MixtureSpecification(TableSpecification[FittedMixture]):
    dirichlet_parts = ("weights",)
    fitted_type = FittedMixture

    def latent_model(self, schema: Schema, priors: Priors, common: Common) -> MixtureModel:
        if schema.covariates and "weights" in common["fixed"]:
            refuse_averages("weights", "weight_coefficients")
        counts = priors.pseudo_counts({"weights": (common["n_components"],)})
        return mixture_for(
            schema, Proportions(counts.get("weights", 0.0)), priors.covariate_precision(), common
        )


def refuse_averages(name: str, coefficients: str) -> None:
    raise InputError(f"With covariates, {name} is only an average, which cannot be fixed. Fix {coefficients}")


def cells_of(rows: Prepared, block: Block) -> automatic.Cells:
    return automatic.Cells(rows.plan, block, block.row_weights / rows.survey.row_weight)


def _inherits_structure(family: AnyFamily) -> bool:
    return isinstance(family, Structured) and family.inherits_structure


def _terms_of(schema: Schema) -> dict[str, list[str]]:
    return {role: design.names for role, design in schema.designs.items()}


def _layout_of(model: TableModel) -> list[tuple[object, ...]]:
    """What gives each of the parameters' columns its meaning."""
    return [(family.name, family.columns.names, family.columns.levels) for family in model.emissions.families]
