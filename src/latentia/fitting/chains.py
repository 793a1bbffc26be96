"""Hidden Markov models to be fitted: their transitions, lags and changes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from latentia.core.domains import as_numbers, check_all
from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.families.gaussian.elliptical import Elliptical
from latentia.fitting.automatic import dynamics
from latentia.fitting.automatic.columns import MEASURED, Cells
from latentia.fitting.automatic.rivals import Contest
from latentia.fitting.priors import Priors
from latentia.fitting.screening.preparation import Prepared
from latentia.fitting.tables import TableSpecification, cells_of, refuse_averages
from latentia.inputs.fields import CHANGES, MOST_LAGS, RETURNS
from latentia.inputs.layout import Plan
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.fitted.markov import FittedChain
from latentia.models.latents.driven import with_covariates
from latentia.models.latents.markov import HiddenMarkovModel, chain_domains, goes_forward, sequence_bounds
from latentia.models.latents.partitioned import Common, starting_title

LEFT_TO_RIGHT = "left_to_right"


@dataclass(frozen=True, kw_only=True)
class MarkovSpecification(TableSpecification[FittedChain]):
    dirichlet_parts = ("startprob", "transmat")
    fitted_type = FittedChain

    n_mix: int = 1
    transitions: str = "full"
    lags: int | None = None
    changes: str | Mapping[Hashable, str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.one_of("transitions", self.transitions, ("full", LEFT_TO_RIGHT))
        if self.lags is not None and settings.whole_number("lags", self.lags, 0) > MOST_LAGS:
            raise InputError(f"lags must be at most {MOST_LAGS}, not {self.lags}")
        for kind in self.changes.values() if isinstance(self.changes, Mapping) else [self.changes or RETURNS]:
            settings.one_of("changes", kind, CHANGES)

    def plan(self, source: Input) -> Plan:
        plan, given = super().plan(source), self.init if isinstance(self.init, Mapping) else {}
        zeros = [
            as_numbers(given[name], starting_title(name))
            for name in ("transmat", "transmat_")
            if name in given
        ]
        is_ordered = self.transitions == LEFT_TO_RIGHT or any(map(goes_forward, zeros))
        lags, changes = self.lags, self.changes
        if self.last:  # What was chosen stays.
            lags, changes = (
                self.last.schema.lags if lags is None else lags,
                changes or dict[Hashable, str](self.last.schema.changes.items()),
            )
        plan = replace(plan, conditions=replace(plan.conditions, lags=int(lags or 0), is_ordered=is_ordered))
        if isinstance(changes, Mapping):
            return _with_changes(
                plan, {source.head.place(name, "to take changes of"): own for name, own in changes.items()}
            )
        if not changes:
            return plan
        measured = [
            place
            for place, own in plan.choices.items()
            if not own.levels and own.recoding.family.name != "bernoulli"
        ]
        return _with_changes(plan, dict.fromkeys(measured or plan.choices, changes))

    def first_look(self, source: Input, plan: Plan) -> Prepared:
        rows = super().first_look(source, plan)
        if self.changes is not None or self.lags is not None or not self._chooses_dynamics(rows):
            return rows
        pool = rows.survey.pool
        if not (changes := dynamics.wandering(plan, cells_of(rows, pool), sequence_bounds(pool))):
            return rows
        notes = [
            f"Column {plan.names[place]!r} wanders with no level to return to, "
            f"so the states describe its changes, as {'log returns' if kind == RETURNS else kind}."
            for place, kind in changes.items()
        ]
        return self.prepared(source, replace(_with_changes(plan, changes), notes=tuple(notes)))

    def revised(self, contest: Contest | None, plan: Plan, cells: Cells) -> Plan:
        if contest is None:
            plain = (
                dynamics.without_long_tails(plan, cells)
                if self._judges_within and self.counts != [1]
                else plan
            )
            return replace(plain, conditions=replace(plan.conditions, has_long_tails=not plain.is_like(plan)))
        rows = contest.rows
        if contest.model.n_components > 1:
            plan = dynamics.without_long_tails(plan, cells)
        if self.lags is not None or not self._chooses_dynamics(rows) or self.covariance_type == "factor":
            return plan
        revised = None if plan.is_like(rows.plan) else plan
        return contest.once(lambda: dynamics.with_lags(contest, cells, revised, self.counts)) or plan

    def latent_model(self, schema: Schema, priors: Priors, common: Common) -> HiddenMarkovModel:
        size, given = common["n_components"], common["given"]
        domains = chain_domains(size, self.n_mix)
        check_all(domains, given, starting_title)
        allowed = {name: given[name] > 0 for name in domains if name in given}
        if self.transitions == LEFT_TO_RIGHT:
            forward = {"startprob": np.arange(size) == 0, "transmat": np.eye(size) + np.eye(size, k=1) > 0}
            if wrong := [
                name for name in forward if name in allowed and (allowed[name] > forward[name]).any()
            ]:
                raise InputError(f"{starting_title(wrong[0])} allows what a {LEFT_TO_RIGHT} chain does not")
            allowed = forward | allowed
        if schema.covariates and "transmat" in common["fixed"]:
            refuse_averages("transmat", "transition_coefficients")
        prior_counts = priors.pseudo_counts({name: domains[name].shape for name in self.dirichlet_parts})
        chain = HiddenMarkovModel(n_mix=self.n_mix, prior_counts=prior_counts, allowed=allowed, **common)
        return with_covariates(chain, schema.covariates, priors.covariate_precision())

    @property
    def _judges_within(self) -> bool:
        return self.n_mix == 1

    def _chooses_dynamics(self, rows: Prepared) -> bool:
        """Predictors, labels and a direction each say what the states are to mean."""
        conditions = rows.plan.conditions
        return not (conditions.predictors or conditions.is_ordered or rows.survey.largest_label >= 0)


def _with_changes(plan: Plan, changes: dict[int, str]) -> Plan:
    """What a column's levels suggested is nothing to its changes."""
    choices = dict(plan.choices)
    for place, kind in changes.items():
        if (own := choices.get(place)) is None:
            raise InputError(f"Column {plan.names[place]!r} is not modelled, so it has no changes to take")
        if own.is_automatic:
            choices[place] = MEASURED
        elif own.levels or (kind == RETURNS and not isinstance(own.recoding.family, Elliptical)):
            raise InputError(
                f"The {kind} of column {plan.names[place]!r} cannot be {own.recoding.title}. "
                "Use gaussian or student"
            )
    return replace(plan, choices=choices, conditions=replace(plan.conditions, changes=changes))
