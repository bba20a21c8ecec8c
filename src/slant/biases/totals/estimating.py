"""A model fitted under a design: every method's total, and what each sampled row adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slant import limits
from slant.biases.totals.formulas import (
    Method,
    Noise,
    Sums,
    method_totals,
    noise_slope,
    noise_terms,
)
from slant.biases.totals.population import Population
from slant.biases.totals.summing import Reach, Summed, sum_predictions
from slant.biases.totals.survey import Survey
from slant.data.blocks import Block
from slant.data.sample import Grouping, RowValues
from slant.data.table import level_name
from slant.errors import DataError, listed
from slant.estimation.held_out import ClustersOut, RowsOut
from slant.estimation.model import Model
from slant.estimation.retransformation import Scale
from slant.estimation.solution import Solution
from slant.estimation.solving import solve
from slant.numerics.arrays import Array, times


@dataclass(frozen=True)
class Groups:
    """The population's groups that have rows."""

    names: list[str]
    places: Array  # from the sample's codes to places in `names`
    grouping: Grouping  # the sample's
    sizes: Array
    sampled: Array
    overshoot: Array
    methods: dict[str, Method]

    def members(self, block: Block) -> Array:
        """Shape (groups, rows)."""
        return self.places.take(self.grouping.codes(block)) == np.arange(len(self.names))[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimator:
    """With `jackknife`, a unit's influence is what leaving it out of the fit would change."""

    survey: Survey
    population: Population
    solution: Solution
    scale: Scale
    jackknife: bool
    reach: Reach
    summed: Summed
    noise: Noise
    weight: float
    mean: float  # of the outcome
    typical: float  # the root mean square of the Pearson residuals
    methods: dict[str, Method]
    groups: Groups | None

    @cached_property
    def held_out(self) -> RowsOut | ClustersOut:
        equation, units = self.solution.equation, self.survey.units
        return RowsOut(equation, self.typical) if units is None else ClustersOut.of(equation, units)

    @cached_property
    def explained(self) -> Array | float:
        """The share of each stratum's indicator that the columns span; see `variance_factor`."""
        equation = self.solution.equation
        if not self.jackknife or (self.survey.strata is None and self.solution.model.intercept):
            return float(self.jackknife)

        def columns(block: Block) -> Array:
            with_one = np.vstack([np.ones(block.size), equation.orthonormal(block)])
            return times(with_one, equation.information(block))

        sums = self.survey.sums(columns, self.width)
        return np.square(sums[1:]).sum(axis=0) / np.where(sums[0] > 0, sums[0], 1)

    @property
    def is_balanced(self) -> bool:
        """Whether the fit itself makes the weighted residuals sum to zero."""
        model = self.solution.model
        return model.intercept and model.family.is_canonical and self.scale.function == "identity"

    @property
    def width(self) -> int:
        return 2 * len(self.solution.kept) + 16

    def influence(self, names: Sequence[str], *, by_group: bool = False) -> RowValues:
        """The influence on these methods' totals, or on one method's total in each group."""
        solution, scale, noise, weight = self.solution, self.scale, self.noise, self.weight
        equation, model = solution.equation, solution.model
        held_out = self.held_out if self.jackknife else None
        groups = self.groups if by_group else None
        methods = [(groups or self).methods[name] for name in names]
        # Weights made to sum to the population's size turn `expansion` into a mean.
        centre = self.mean if self.survey.scaled and groups is None else 0.0

        def influence(block: Block) -> Array:
            weights, eta = solution.sample.weights.filled(block), solution.predictor(block)
            if held_out is None:
                moves = equation.orthonormal(block) * (equation.residuals(block)[0] * weights)
            else:
                moves, eta = held_out.moves(block), eta - held_out.shift(block)
            predicted = model.family.mean(eta)
            terms = noise_terms(scale, model.y(block) - predicted) - noise.means[:, None]
            terms *= weights / weight
            own = weights if groups is None else weights * groups.members(block)
            outcome = own * (scale.column(block) - centre)
            prediction = own * (scale.undo(predicted, noise.means) - centre)
            return np.vstack([one.influence(moves, terms, outcome, prediction) for one in methods])

        return influence

    def errors(self, influence: RowValues, count: int, fitted: Array | bool = True) -> Array:
        """Standard errors from `count` rows of influence; those not `fitted` use no model."""
        explained = np.asarray(fitted)[..., None] * self.explained if np.any(fitted) else 0.0
        with np.errstate(all="ignore"):  # a prediction without its own row may overflow
            found = self.survey.covariance(influence, self.width + 3 * count, explained)
        return np.sqrt(np.where(np.isfinite(found), found, np.nan))


def estimate_totals(
    model: Model,
    scale: Scale,
    survey: Survey,
    population: Population,
    *,
    by: str | None = None,
    jackknife: bool = True,
) -> Estimator:
    """Fit with the design's weights, then read the population once."""
    solution = solve(model.on(survey.sample))
    sample, equation = solution.sample, solution.equation
    grouping = None if by is None else Grouping.of(sample.table, by)
    if grouping is not None:
        _limit_groups(sample.counts(grouping), grouping)
    reach = Reach.of(solution, scale)
    summed = population.summed(solution, scale, by, reach)
    own = sum_predictions(solution, scale, sample, grouping).sums

    def task(block: Block) -> tuple[Array, ...]:
        weights, residuals = sample.weights.filled(block), solution.residual(block)
        slopes = noise_slope(scale, residuals) * model.family.curve(solution.predictor(block))[1]
        score, curvature = equation.residuals(block)
        pearson = np.square(score) / (1 if curvature is None else np.maximum(curvature, 1e-300))
        outcome = scale.column(block) * weights
        return (
            np.append(noise_terms(scale, residuals) @ weights, pearson @ weights),
            solution.layout.totals(block, slopes * weights, equation.basis),
            outcome.sum(keepdims=True)
            if grouping is None
            else np.bincount(grouping.codes(block), outcome, grouping.size),
        )

    terms, gradient, outcomes = sample.reduce(task, solution.layout.dense_width + 8)
    weight, inflation = float(own.count.sum()), sample.n / solution.df_resid
    noise = Noise(terms[:2] / weight, gradient / weight, inflation)
    overall = [sums.map(lambda part: part.sum(axis=0)) for sums in (summed.sums, own)]
    groups = None
    if grouping is not None:
        groups = _groups(scale, summed, own, outcomes, noise, grouping, sample.counts(grouping))
    return Estimator(
        survey=survey,
        population=population,
        solution=solution,
        scale=scale,
        jackknife=jackknife,
        reach=reach,
        summed=summed,
        noise=noise,
        weight=weight,
        mean=float(outcomes.sum() / weight),
        typical=float(np.sqrt(terms[2] / weight * inflation)),
        methods=method_totals(scale, overall[0], overall[1], outcomes.sum(), noise),
        groups=groups,
    )


def _limit_groups(sizes: Array, grouping: Grouping) -> None:
    count, what = int(np.count_nonzero(sizes)), f"groups of {grouping.name}"
    limits.enforce(count, limits.GROUPS, what, "Group by a coarser column.")


def _groups(
    scale: Scale,
    summed: Summed,
    own: Sums,
    outcomes: Array,
    noise: Noise,
    grouping: Grouping,
    counts: Array,
) -> Groups:
    assert summed.grouping is not None and summed.overshoot is not None
    filled = np.flatnonzero(summed.sums.count)
    _limit_groups(summed.sums.count, grouping)
    names = [level_name(level) for level in summed.grouping.levels[filled]]
    known = {name: place for place, name in enumerate(names)}
    places = np.array([known.get(level_name(level), -1) for level in grouping.levels])
    used = counts > 0
    if (strays := used & (places < 0)).any():
        raise DataError(
            f"The sample has the level {listed(map(level_name, grouping.levels[strays]))} of "
            f"{grouping.name}, and the population has not. Spell the groups alike in both."
        )

    def placed(values: Array) -> Array:
        found = np.zeros((len(names), *values.shape[1:]))
        found[places[used]] = values[used]
        return found

    population = summed.sums.map(lambda part: part[filled])
    sample = own.map(placed)
    methods = method_totals(scale, population, sample, placed(outcomes), noise)
    overshoot = summed.overshoot[filled]
    return Groups(names, places, grouping, population.count, placed(counts), overshoot, methods)
