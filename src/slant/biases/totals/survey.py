"""How a sample was drawn: its weights, strata and clusters, and the variance that they imply."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slant.biases.totals.formulas import variance_factor
from slant.biases.totals.population import Population
from slant.data.blocks import Block, Input
from slant.data.formula.expressions import Column
from slant.data.rows import draw_sample
from slant.data.sample import Grouping, RowValues, Sample
from slant.data.table import level_name
from slant.display.values import counted, figure
from slant.errors import DataError, listed
from slant.estimation.clusters import crossed
from slant.numerics.arrays import Array

_FAR_FROM_SIZE = 2.0


@dataclass(frozen=True, kw_only=True)
class Declared:
    """The columns that the user named."""

    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None
    fpc: str | None = None
    where: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """A stratified sample of units, which are clusters or rows. Arrays run over strata."""

    sample: Sample
    strata: Grouping | None
    units: Grouping | None
    drawn: Array
    fraction: Array  # of the stratum's units that were drawn; 0 is with replacement
    scaled: bool = False  # whether the weights were made to sum to the population's size
    words: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def df(self) -> int:
        return int(self.drawn.sum() - np.count_nonzero(self.drawn))

    def codes(self, block: Block) -> Array:
        return np.zeros(block.size, np.intp) if self.strata is None else self.strata.codes(block)

    def sums(self, values: RowValues, width: int = 1) -> Array:
        """The sums of `values`, shape (p, rows), in each stratum."""
        strata = self.strata
        if strata is None:
            return self.sample.reduce(lambda block: values(block).sum(axis=1), width)[:, None]
        return self.sample.reduce(lambda block: strata.sums(block, values(block)), width).sums()

    @property
    def homes(self) -> tuple[Array, Array]:
        """The clusters that have rows, and the stratum of each."""
        units = self.units
        assert units is not None

        def find() -> tuple[Array, Array]:
            counts = self.sample.counts(units)
            used = np.flatnonzero(counts)
            codes = self.sample.reduce(lambda b: units.sums(b, 1.0 * self.codes(b)[None]))
            return used, np.rint(codes.sums()[0, used] / counts[used]).astype(np.intp)

        return self.sample.cached(("homes", units.key, self.strata and self.strata.key), find)

    @cached_property
    def present(self) -> Array:
        """The units that have rows: fewer than were drawn where `where` left some out."""
        if self.units is not None:
            return np.bincount(self.homes[1], minlength=len(self.drawn))
        return (
            np.array([self.sample.rows]) if self.strata is None else self.sample.counts(self.strata)
        )

    def covariance(
        self, influence: RowValues, width: int, explained: Array | float = 0.0, full: bool = False
    ) -> Array:
        """The variances of the sums of `influence`, shape (p, rows); with `full`, the matrix."""
        drawn = np.maximum(self.drawn, 1)
        root = np.sqrt(variance_factor(drawn, self.fraction, explained))

        def squares(centred: Array) -> Array:
            return centred @ centred.T if full else np.einsum("ij,ij->i", centred, centred)

        def about(values: Array, means: Array, homes: Array) -> Array:
            return squares((values - means.take(homes, axis=1)) * root.take(homes, axis=-1))

        if (units := self.units) is None:
            means = self.sums(influence, width) / drawn
            found = self.sample.reduce(lambda b: about(influence(b), means, self.codes(b)), width)
        else:
            used, homes = self.homes
            sums = self.sample.reduce(lambda b: units.sums(b, influence(b)), width).sums()[:, used]
            means = np.array([np.bincount(homes, row, len(drawn)) for row in sums]) / drawn
            found = about(sums, means, homes)
        return found + squares(means * root * np.sqrt(self.drawn - self.present))

    def reweighted(self, factor: RowValues) -> Survey:
        """The same design with each weight times `factor`."""
        weights = self.sample.weights
        before = weights.factor
        both = factor if before is None else lambda block: before(block) * factor(block)
        return replace(self, sample=replace(self.sample, weights=replace(weights, factor=both)))


def plan_survey(sample: Sample, declared: Declared, population: Population) -> Survey:
    size = population.size
    if sample.rows > size:
        raise DataError(
            f"The sample has {sample.rows:,} rows and the population only {figure(size)}. The "
            "population must include the sampled rows; check the order of the two arguments."
        )
    survey = _structure(sample, declared)
    if declared.where and (declared.weights or declared.fpc):
        survey = replace(survey, drawn=_drawn_before_where(sample, declared))
    if declared.fpc:
        survey = replace(survey, fraction=_fractions(survey, declared.fpc))
    if not declared.weights:
        survey = _with_weights(survey, declared, population)
    _refuse_lonely(survey)
    survey = replace(survey, words=_in_words(survey, declared))
    sample_only = "excluded by where" in sample.dropped and not population.filtered
    if sample_only:
        warning = (
            "`where` filtered the sample only, since the population lacks a column that it names. "
            f"The total is still for all {figure(size)} rows, as if the rows kept stood for them."
        )
        survey = replace(survey, warnings=(warning,))
    return survey if survey.scaled else _checked_against(survey, size, sample_only)


def _structure(sample: Sample, declared: Declared) -> Survey:
    table = sample.table
    strata = Grouping.of(table, declared.strata) if declared.strata else None
    units = Grouping.of(table, declared.cluster) if declared.cluster else None
    if strata and units:  # surveys number their clusters afresh in each stratum
        sample, units = crossed(replace(sample, clusters=(strata, units)))
    none = np.zeros(strata.size if strata else 1)
    sample = replace(sample, clusters=(units,) if units else ())
    survey = Survey(sample=sample, strata=strata, units=units, drawn=none, fraction=none)
    return replace(survey, drawn=survey.present)


def _drawn_before_where(sample: Sample, declared: Declared) -> Array:
    groups = [name for name in (declared.strata, declared.cluster) if name]
    whole = draw_sample(sample.table, [], groups=groups, weights=declared.weights)
    return _structure(whole, declared).drawn


def _fractions(survey: Survey, name: str) -> Array:
    """Sampling fractions from a column of population sizes or, as in R, of the fractions."""
    table = survey.sample.table
    if table.natural(table.find(name)) != Input(table.find(name)):
        raise DataError(f"fpc {name!r} holds labels. It must hold each stratum's population size.")
    column = Column(table.find(name))
    sums, rows = survey.sums(lambda block: np.stack([column(block), np.ones(block.size)]))
    used, sizes = rows > 0, sums / np.maximum(rows, 1)
    gaps = survey.sums(lambda b: np.abs(column(b) - sizes.take(survey.codes(b)))[None])[0]
    if (varying := gaps > 1e-6 * np.abs(sums)).any():
        raise DataError(
            f"fpc {name!r} varies within {_named(survey, varying)}. It must hold the stratum's "
            "population size on every row; name the strata with `strata`."
        )
    shares = ((sizes > 0) & (sizes <= 1))[used].all()
    with np.errstate(all="ignore"):
        fraction = np.where(used, sizes if shares else survey.drawn / sizes, 0)
    if (wrong := used & ~((fraction > 0) & (fraction <= 1 + 1e-9))).any():
        unit = "cluster" if survey.units else "row"
        raise DataError(
            f"fpc {name!r} is {figure(sizes[wrong][0])} in {_named(survey, wrong)}, where "
            f"{counted(survey.drawn[wrong][0], unit)} were drawn. It must count all its {unit}s."
        )
    return np.minimum(fraction, 1)


def _with_weights(survey: Survey, declared: Declared, population: Population) -> Survey:
    """Equal chances within each stratum, from `fpc` or else from the population's rows."""
    if declared.fpc:
        weights = 1 / np.where(survey.fraction > 0, survey.fraction, 1)
    else:
        sizes = population.sizes_of(survey.strata) if survey.strata else np.array([population.size])
        rows = survey.sums(lambda block: np.ones((1, block.size)))[0]
        if (wrong := (rows > sizes) | ((rows == 0) & (sizes > 0))).any():
            raise DataError(
                f"In {_named(survey, wrong)} the sample has {rows[wrong][0]:,.0f} rows and the "
                f"population {sizes[wrong][0]:,.0f}. Every stratum must be sampled, and the "
                "population must include the sampled rows."
            )
        weights = sizes / np.maximum(rows, 1)
        fraction = survey.fraction if declared.cluster else rows / np.maximum(sizes, 1)
        survey = replace(survey, fraction=fraction, scaled=True)
    if (strata := survey.strata) is None:
        return survey.reweighted(lambda block: np.full(block.size, weights[0]))
    return survey.reweighted(lambda block: weights.take(strata.codes(block)))


def _refuse_lonely(survey: Survey) -> None:
    if (lonely := (survey.drawn == 1) & (survey.fraction < 1)).any():
        unit = "cluster" if survey.units else "row"
        advice = "Merge it with a similar stratum." if survey.strata else "Two are the least."
        raise DataError(
            f"Only one {unit} was drawn in {_named(survey, lonely)}, so its variance cannot be "
            f"estimated. {advice}"
        )


def _checked_against(survey: Survey, size: float, sample_only: bool) -> Survey:
    """Weights on another scale than the population's, such as a mean of 1, are rescaled."""
    weights = survey.sample.weights.filled
    weight = float(survey.sample.reduce(lambda block: weights(block).sum()))
    if abs(weight - size) <= 0.01 * size:
        return survey
    se = float(np.sqrt(survey.covariance(lambda block: weights(block)[None], 1)[0]))
    if abs(weight - size) <= 3 * se:
        return survey
    fact = f"The weights sum to {figure(weight)}, but the population has {figure(size)} rows"
    if 1 / _FAR_FROM_SIZE < weight / size < _FAR_FROM_SIZE:
        warning = (
            f"{fact}. Were rows dropped, or a stratum never sampled? `expansion` leaves those out, "
            "and the other methods take them to follow the model."
        )
        return replace(survey, warnings=(*survey.warnings, warning))
    if sample_only:
        raise DataError(
            f"{fact}: `where` filtered the sample, but the population lacks a column that it "
            "names. Add the column, or give only the part of the population that passes."
        )
    survey = survey.reweighted(lambda block: np.full(block.size, size / weight))
    return replace(survey, scaled=True, warnings=(f"{fact}, so they were rescaled to match.",))


def _named(survey: Survey, chosen: Array) -> str:
    if survey.strata is None:
        return "the sample"
    return (
        f"stratum {listed(map(level_name, survey.strata.levels[chosen]))} of {survey.strata.name}"
    )


def _in_words(survey: Survey, declared: Declared) -> str:
    parts = [counted(survey.sample.rows, "row")]
    if declared.cluster:
        parts.append(f"in {counted(survey.present.sum(), 'cluster')} of {declared.cluster}")
    if declared.strata:
        parts.append(f"from {np.count_nonzero(survey.present):,} strata of {declared.strata}")
    chances = f"weights {declared.weights}" if declared.weights else "equal chances"
    chances += " in each stratum" * bool(declared.strata and not declared.weights)
    manner = "without" if survey.fraction.any() else "with"
    return f"{' '.join(parts)}, taken as drawn at random {manner} replacement, with {chances}"
