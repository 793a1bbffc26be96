"""One fit of a mixture or a hidden Markov model, from top to bottom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.types import Seed, Starts
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.fitting.checkpoint import Checkpoint
from latentia.fitting.fitter import SHRINKING, Fit, Fitter, dropping
from latentia.fitting.outliers import stray_rows
from latentia.fitting.placement import place
from latentia.fitting.preparation import Prepared
from latentia.fitting.result import Result, result_of
from latentia.fitting.selection import Candidate, Selector
from latentia.fitting.specification import Specification
from latentia.inputs.opening import Input
from latentia.models.emissions import Emissions
from latentia.models.fitted import FittedModel
from latentia.models.latent import LatentModel


@dataclass(frozen=True)
class WarmStart:
    """The last fit, to go on from."""

    fitted: FittedModel
    covariance_type: str
    notes: Sequence[str]  # They tell how it was repaired.


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to search, as opposed to what for."""

    n_init: Starts
    random_state: Seed
    n_jobs: int | None
    device: str
    checkpoint: FilePath | None
    arguments: Mapping[str, object]  # All that the user gave. A checkpoint serves only the same again.
    warm_start: WarmStart | None


def fit(specification: Specification, source: Input, engine: Engine, options: Options) -> list[Result]:
    """Every candidate's result, the best first."""
    prepared = specification.screen(source, strays=None)
    fitter = _fitter(specification, prepared, source, engine, options)
    candidates = _candidates(specification, prepared, fitter, options.warm_start)

    # Only a fit shows the rows that lie among the others, yet far from every component.
    model, run = candidates[0].fit.model, candidates[0].fit.run
    if fitter.protect and (
        strays := stray_rows(model, run.parameters, run.statistics.counts[0], fitter.sample(model))
    ):
        engine = replace(engine, checkpoint=fitter.engine.checkpoint)  # One journal covers both fits.
        prepared = specification.screen(source, strays)
        fitter = _fitter(specification, prepared, source, engine, options)
        candidates = _candidates(specification, prepared, fitter, options.warm_start)
    if fitter.engine.checkpoint:
        fitter.engine.checkpoint.finish()

    may_sort = specification.objective_is_likelihood(prepared) and options.warm_start is None
    return [result_of(candidate, prepared, fitter, may_sort) for candidate in candidates]


def _fitter(
    specification: Specification, prepared: Prepared, source: Input, engine: Engine, options: Options
) -> Fitter:
    rng = settings.generator_from(options.random_state)
    if options.checkpoint is not None and not engine.checkpoint:
        engine = replace(
            engine, checkpoint=Checkpoint.open(options.checkpoint, prepared, options.arguments, rng)
        )
    if engine.checkpoint:
        rng = engine.checkpoint.generator(rng)
    fitter = Fitter(
        prepared.survey, engine, rng, options.n_init, options.n_jobs, protect=specification.ridge is None
    )
    if options.device != "cpu":
        place(fitter, options.device, source, Emissions(prepared.families))
    return fitter


def _candidates(
    specification: Specification, prepared: Prepared, fitter: Fitter, warm_start: WarmStart | None
) -> list[Candidate]:
    """Search for each candidate's optimum, repair it if it is degenerate, and rank them."""
    build, is_likelihood = (
        partial(specification.build, prepared),
        specification.objective_is_likelihood(prepared),
    )
    selector = Selector(fitter, build, specification.criterion, is_likelihood)
    if warm_start:
        return [
            selector.judged(_resumed(specification, prepared, fitter, warm_start), warm_start.covariance_type)
        ]
    return selector.choose(specification.feasible_counts(prepared), specification.structures(prepared))


def _resumed(specification: Specification, prepared: Prepared, fitter: Fitter, start: WarmStart) -> Fit:
    last, counts = start.fitted.model, specification.counts
    model = specification.build(prepared, last.n_components, start.covariance_type)
    dropped = [note for note in start.notes if counts and note.startswith(dropping(counts[-1]))]
    if (
        _layout_of(model) != _layout_of(last)
        or specification.covariance_type not in ("auto", start.covariance_type)
        or (counts and last.n_components not in counts and not dropped)
    ):
        raise InputError(
            "warm_start needs the same columns, levels, families, n_components and covariance_type "
            "as the last fit"
        )
    model.check(start.fitted.parameters, "For warm_start, the last fit's {}".format)
    was_shrunk = any(note.startswith(SHRINKING) for note in start.notes)
    resumed = fitter.warm(model, start.fitted.parameters, last if was_shrunk else None)
    return replace(resumed, notes=(*dropped, *resumed.notes))


def _layout_of(model: LatentModel) -> list[tuple[object, ...]]:
    """What gives each of the parameters' columns its meaning."""
    return [(family.name, family.columns.names, family.columns.levels) for family in model.emissions.families]
