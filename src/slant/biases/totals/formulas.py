"""The methods of `total`, on arrays. Leading axes are a batch: groups, or simulated samples.

p is a row's fitted mean on the scale of the formula's left side, and r its residual there.
Gradients are in any coordinates of the coefficients, on a last axis of length k.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slant.estimation.retransformation import Scale
from slant.numerics.arrays import Array

METHODS = ("expansion", "model", "smearing", "lognormal", "assisted")
DESIGN_BASED = ("expansion", "assisted")  # right on average whether or not the model is


@dataclass(frozen=True)
class Sums:
    """Sums over the population's rows, or over the sample's with their weights."""

    count: Any
    predicted: Any  # of p
    naive: Any  # of `scale.undo(p)`
    gradient: Any  # of `naive`, shape (..., k): the sum of `naive_slope` times p's gradient

    def map(self, change: Callable[[Any], Any]) -> Sums:
        return Sums(*map(change, (self.count, self.predicted, self.naive, self.gradient)))


@dataclass(frozen=True)
class Noise:
    """What the sample says about the residuals."""

    means: Array  # the weighted means of `noise_terms`, shape (2, ...)
    gradient: Array  # of the first mean, shape (..., k)
    inflation: float  # n / (n - k)


@dataclass(frozen=True)
class Method:
    """A total, and how it moves with the coefficients, the noise's means and each row's own y."""

    value: Any
    gradient: Array
    on_noise: tuple[Any, Any] = (0.0, 0.0)
    on_outcome: float = 0.0
    on_prediction: float = 0.0

    def influence(self, moves: Array, noise: Array, outcome: Array, prediction: Array) -> Array:
        """What each row adds to the total, shape (..., rows).

        `moves` (..., k, rows) is what it adds to the coefficients and `noise` (2, ..., rows) to the
        noise's means. `outcome` and `prediction`, in the outcome's units, are times its weight.
        """
        added = (self.gradient[..., None, :] @ moves)[..., 0, :]
        pairs = (*zip(self.on_noise, noise, strict=True), (self.on_outcome, outcome))
        for factor, rows in (*pairs, (self.on_prediction, prediction)):
            if np.any(factor):
                added = added + np.asarray(factor)[..., None] * rows
        return added


def methods_for(scale: Scale) -> tuple[str, ...]:
    lacking = {"log": (), "sqrt": ("lognormal",)}.get(scale.function, ("smearing", "lognormal"))
    return tuple(name for name in METHODS if name not in lacking)


def naive_slope(scale: Scale, predicted: Array, naive: Array) -> Any:
    """The derivative in p of `naive`, which is `scale.undo(p)`."""
    if scale.function == "log":
        return naive + scale.shift / scale.slope if scale.shift else naive
    return (2 * predicted if scale.function == "sqrt" else 1.0) / scale.slope


def noise_terms(scale: Scale, residuals: Array) -> Array:
    """exp(r) or r, and r², on a new first axis. Their means are what `scale.undo` takes."""
    return np.stack([scale.smearing_terms(residuals)[0], np.square(residuals)])


def noise_slope(scale: Scale, residuals: Array) -> Any:
    """The derivative in p of the first of `noise_terms`."""
    return -np.exp(residuals) if scale.function == "log" else -np.ones_like(residuals)


def method_totals(
    scale: Scale, population: Sums, sample: Sums, outcome: Any, noise: Noise
) -> dict[str, Method]:
    """Every method that suits the scale. `outcome` is the sample's weighted sum of y.

    `assisted` is the difference estimator: the population's smeared predictions, plus the weighted
    sum of the residuals that the same predictions leave in the sample.
    """
    unsampled = Sums(
        population.count - sample.count,
        population.predicted - sample.predicted,
        population.naive - sample.naive,
        population.gradient - sample.gradient,
    )
    rest = _smeared(scale, unsampled, noise)
    found = {
        "expansion": Method(outcome, np.zeros_like(sample.gradient), on_outcome=1.0),
        "model": Method(population.naive, population.gradient),
        "smearing": _smeared(scale, population, noise),
        "assisted": Method(outcome + rest.value, rest.gradient, rest.on_noise, 1.0, -1.0),
    }
    if scale.function == "log":
        factor = np.exp(noise.means[1] * noise.inflation / 2)
        value, gradient, body = _scaled(scale, population, factor)
        found["lognormal"] = Method(value, gradient, (0.0, body * factor * noise.inflation / 2))
    return {name: found[name] for name in methods_for(scale)}


def _scaled(scale: Scale, sums: Sums, factor: Any) -> tuple[Any, Array, Any]:
    """The total with exp(p) times `factor`, its gradient, and its derivative in the factor."""
    body = sums.naive + sums.count * scale.shift / scale.slope
    return sums.naive + (factor - 1) * body, np.asarray(factor)[..., None] * sums.gradient, body


def _smeared(scale: Scale, sums: Sums, noise: Noise) -> Method:
    if scale.function == "identity":
        return Method(sums.naive, sums.gradient)
    if scale.function == "log":
        value, gradient, first = _scaled(scale, sums, noise.means[0])
        second = 0.0
    else:
        first, second = 2 * sums.predicted / scale.slope, sums.count / scale.slope
        value = sums.naive + first * noise.means[0] + second * noise.means[1]
        gradient = sums.gradient
    return Method(value, gradient + np.asarray(first)[..., None] * noise.gradient, (first, second))


def runaway(overshoot: Any, se: Any) -> Any:
    """Exponential predictions above any in the sample, where they outweigh two standard errors.

    The rare samples that hold such rows would correct them, which keeps the total right on
    average. In every other sample it is too high, and the sample's own variance cannot show it.
    """
    return np.where(overshoot > 2 * se, overshoot, 0.0)


def variance_factor(drawn: Any, fraction: Any, explained: Any = 0.0) -> Any:
    """What multiplies a stratum's centred sum of squares of the influence of its `drawn` units.

    With leave-one-out influence, `explained` is the share of the stratum's indicator that the
    model's columns span: 1 for an unstratified sample and a model with an intercept. Leverage has
    then paid for that much of the centring, and the result is the delete-one jackknife.
    """
    return (1 - fraction) * drawn / np.maximum(drawn - 1, 1) * np.square(1 - explained / drawn)
