"""From a call's options to its sample, and from new data to rows that a design can read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from slant.data.blocks import Block, Input
from slant.data.formula.binding import Binder, inputs_of
from slant.data.formula.expressions import Column
from slant.data.formula.syntax import Node, name_node, parse_expression
from slant.data.formula.variables import ColumnFactor, Factor, Variable
from slant.data.sample import Grouping, Sample, Weights
from slant.data.table import Table, level_name
from slant.errors import DataError, FormulaError, InputError, listed
from slant.numerics.arrays import Array
from slant.numerics.pieces import Extremes
from slant.options import choice, names

WEIGHT_TYPES = ("analytic", "frequency", "sampling")


def draw_sample(
    table: Table,
    nodes: Sequence[Node],
    *,
    groups: Sequence[str] = (),
    where: str | None = None,
    weights: str | None = None,
    weight_type: str = "analytic",
    cluster: str | Sequence[str] | None = None,
) -> Sample:
    """The rows that pass `where`, have a positive weight, and lack nothing that is read.

    `nodes` are the trees to be bound, and `groups` further columns to be read as labels.
    """
    kind = choice("weight_type", weight_type, WEIGHT_TYPES)
    clusters = names("cluster", cluster)
    if len(clusters) > 2:
        raise InputError(f"cluster takes one column or two; got {listed(clusters)}.")
    if weights is None and kind != "analytic":
        raise InputError(f"weight_type={kind!r} needs `weights`, the column that holds them.")
    if where is not None and not isinstance(where, str):
        raise InputError(f'where must be text such as "age > 17"; got {type(where).__name__}.')
    filters = [] if where is None else [parse_expression(where)]
    extras = [] if weights is None else [name_node(table.find(weights))]
    labelled = [Node("call", name, "C", (name_node(name),)) for name in (*groups, *clusters)]
    if filters:
        inputs_of(table, [*nodes, *extras, *labelled, *filters])  # one read for a file
    needed = inputs_of(table, [*nodes, *extras, *labelled])
    sample = Sample.of(table)
    for node in filters:
        sample = _filtered(sample, node)
    sample = sample.requiring(needed)
    for node in extras:
        sample = _weighted(sample, node, kind)
    if clusters:
        sample = replace(sample, clusters=tuple(Grouping.of(table, name) for name in clusters))
    return sample


def _filtered(sample: Sample, node: Node) -> Sample:
    sample = sample.reading(inputs_of(sample.table, [node]))
    test = Binder(sample, lenient=True).expression(node)

    def passes(block: Block) -> Array:
        values = test(block)
        if (np.abs(values * (1 - values)) > 0).any():
            raise FormulaError(f"where must be a condition such as 'x > 0'; got {node.text!r}.")
        return values == 1

    return sample.keeping({"excluded by where": passes})


def _weighted(sample: Sample, node: Node, kind: str) -> Sample:
    weight = Binder(sample).expression(node)
    assert isinstance(weight, Column)

    def task(block: Block) -> tuple[Extremes, int]:
        values = weight(block)
        fractions = np.count_nonzero(values != np.rint(values)) if kind == "frequency" else 0
        return Extremes.of(values), int(fractions)

    ends, fractions = sample.reduce(task)
    if ends.low < 0:
        raise DataError(f"weights cannot be negative, but {node.value!r} holds {ends.low:g}.")
    if fractions:
        raise DataError(
            f"Frequency weights count rows, but {node.value!r} is not whole in {fractions:,} of "
            "them. Use weight_type='analytic' or 'sampling'."
        )
    if ends.low == 0:
        sample = sample.keeping({"zero weight": lambda block: weight(block) > 0})
    return replace(sample, weights=Weights(weight.source, kind))


def replay(
    table: Table,
    origin: Table,
    inputs: Iterable[Input],
    variables: Iterable[Variable] = (),
    what: str = "The new data",
) -> Sample:
    """The complete rows of `table`, read as the same `inputs` were read from `origin`.

    Labels take the codes that they have in `origin`, and new ones the codes after those. A level
    that a factor among `variables` never saw is refused.
    """
    found = {source: table.find(source.column, what) for source in sorted(inputs)}
    table.prepare(found.values())
    sample, levels = Sample.of(table), {}
    for source, column in found.items():
        if source.as_codes:
            codes, levels[source] = _recoded(table, column, origin.labels(source.column).levels)
            sample = sample.storing({source: codes})
        elif table.natural(column).as_codes:
            node = name_node(column)
            Binder(sample.reading([table.natural(column)])).expression(node)  # raises
        else:
            sample = sample.storing({source: table.numbers(column)})
    sample = sample.requiring(found)
    for variable in variables:
        if isinstance(variable, Factor):
            _refuse_unseen(sample, variable, levels, what)
    return sample


def _recoded(table: Table, column: str, known: Array) -> tuple[object, Array]:
    labels = table.labels(column)
    if labels.levels is known or np.array_equal(labels.levels, known):
        return labels.codes, known
    places = {level_name(level): place for place, level in enumerate(known)}
    codes = [places.setdefault(level_name(level), len(places)) for level in labels.levels]
    lookup = np.array([*codes, -1], np.int32)
    recoded = table.engine.derive(lambda b: lookup.take(b.stored(0)), {0: labels.codes})
    return recoded, np.array(list(places), object)


def _refuse_unseen(sample: Sample, factor: Factor, levels: dict[Input, Array], what: str) -> None:
    if isinstance(factor, ColumnFactor):
        grouping = Grouping(factor.label, factor.source, levels[factor.source])
        if grouping.size <= len(factor.levels):  # the fitted levels are among them
            return
        used = np.flatnonzero(sample.counts(grouping))
        unseen = grouping.levels[used[factor.places.take(used, mode="clip") < 0]]
        problem = f"the level {listed(map(level_name, unseen))}" if len(unseen) else ""
    else:
        problem = "a value" * bool(sample.reduce(lambda block: (factor.codes(block) < 0).sum()))
    if problem:
        raise DataError(
            f"{what} have {problem} of {factor.label}, which no fitted row has. "
            "Merge it with a fitted level, or leave those rows out."
        )
