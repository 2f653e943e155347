"""Events in which the score's path takes one prediction out of a batch, and would lose the others.

A model server's answer shows a batch in one of three ways:

- by the shape beside a tensor's values, as in the V2 inference protocol and Seldon's `tensor`;
- by a list to which its protocol gives one item for each prediction, such as V1's `predictions`;
- by a matrix in which each row is one score, or the probabilities of all classes.

Single scores that add up to 1 are the classes of one prediction, and no batch.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.sources.parsing import cells, json_columns
from monitor.util.arrays import Bools, Floats

_BATCH_LIST_KEYS = ("predictions", "ndarray", "results")  # V1 and its like, Seldon, and TensorFlow Serving
# The key of a tensor's values, and the path from beside it to the tensor's shape.
_SHAPE_PATHS = {
    r"data|values|contents\.\w+": "shape",
    r"(float|double)Val": "tensorShape.dim",
    r"(float|double)_val": "tensor_shape.dim",
}
_SUM_TOLERANCE = 0.011  # for probabilities that were rounded to two places


class BatchedScores:
    """Detects the events that hold a batch of scores.

    `field_paths` are the paths that it reads, so that the caller can extract them in its own parse.
    """

    def __init__(self, input_settings: InputSettings) -> None:
        self._total = 100 if input_settings.scale == "percent" else 1
        self._steps = steps = (
            [] if input_settings.unbatched else json_columns.steps(input_settings.probability)
        )
        # Each of the following is keyed by the step at which the path takes an item from a list.
        lists = {at: ".".join(steps[:at]) for at, step in enumerate(steps) if at and step.isdigit()}
        self._tensors = {
            at: (path, (match["tensor"] or "") + shape)
            for at, path in lists.items()
            for values, shape in _SHAPE_PATHS.items()
            if (match := re.fullmatch(rf"(?P<tensor>.*\.)?({values})", path))
        }
        self._lists = {at: path for at, path in lists.items() if steps[at - 1].lower() in _BATCH_LIST_KEYS}
        self._matrices = {
            at: path
            for at, path in lists.items()
            if at + 1 in lists and at + 2 == len(steps) and at not in self._lists
        }
        shapes = [shape for _, shape in self._tensors.values()]
        self.field_paths = [*shapes, *self._lists.values(), *self._matrices.values()]

    def rows(self, find: Callable[[str], pa.Array | None], count: int) -> Bools:
        """The mask of the `count` events that hold a batch. `find` gives the column at a field path."""

        def text(path: str) -> pa.Array:
            return pa.nulls(count, pa.string()) if (column := find(path)) is None else cells.text(column, ())

        batched = np.zeros(count, bool)
        for at, (values, shape) in self._tensors.items():
            first, second = _dimensions(text(shape))
            batched |= (first > 1) & (second > 1)
            if (vectors := (first > 1) & ~batched).any():  # some servers give a vector the shape [n, 1]
                batched |= self._hold_several_predictions(cells.null_outside(text(values), vectors), at)
        for at, path in self._lists.items():
            batched |= self._hold_several_predictions(text(path), at)
        for path in self._matrices.values():
            if (several := _lengths(matrices := text(path)) > 1).any():
                (top, below), _ = json_columns.extract(cells.null_outside(matrices, several), ["/0", "/1"])
                width = _lengths(top)
                batched |= (width == _lengths(below)) & ((width == 1) | self._sum_to_one(top, []))
        return batched

    def _hold_several_predictions(self, lists: pa.Array, at: int) -> Bools:
        """Whether the lists that the path enters at step `at` hold more than one prediction."""
        several, rest = _lengths(lists) > 1, self._steps[at + 1 :]
        if several.any() and not any(map(str.isdigit, rest)):  # else each item is a vector: a prediction
            several &= ~self._sum_to_one(cells.null_outside(lists, several), rest)
        return several

    def _sum_to_one(self, lists: pa.Array, keys: list[str]) -> Bools:
        """Whether the numbers at `keys` in a list's items are the probabilities of all classes."""
        pointer = cells.literal(json_columns.pointer(keys) or "$")
        number = f"lambda item: try_cast(json_extract_string(item, {pointer}) AS DOUBLE)"
        total = f"list_sum(list_transform(try(json_extract(x, '$[*]')), {number}))"
        return np.abs(cells.numbers(cells.eval_sql(total, lists)) / self._total - 1) <= _SUM_TOLERANCE


def _lengths(lists: pa.Array) -> Floats:
    return cells.numbers(cells.eval_sql("try(json_array_length(x))", lists))


def _dimensions(shapes: pa.Array) -> tuple[Floats, Floats]:
    """The first two sizes in `[8, 2]` or `[{"size": "8"}, {"size": "2"}]`; 1 for one that is absent."""
    values, index = cells.distinct(shapes)
    sizes = pc.extract_regex(values, r"^\[\D*(?P<first>\d{1,15})(?:[^,]*,\D*(?P<second>\d{1,15}))?")
    first, second = (np.nan_to_num(cells.numbers(size), nan=1)[index] for size in sizes.flatten())
    return first, second
