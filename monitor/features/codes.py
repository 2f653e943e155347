"""Inputs in fixed width: a code of 32 bits for each name, and a float32 for each value, whatever its type.

A number stands for itself, a text for a hash above all numbers, and a blank for infinity. So a column can be
sorted and compared before anything is known of it. The codes are part of the store's format.
"""

import contextlib
import functools
from collections.abc import Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from monitor.features.stand_ins import code_of
from monitor.features.values import Value, as_numbers, canonical
from monitor.util.arrays import Floats

Codes = NDArray[np.float32]

SCORE = 0
"""The code of the score's column. No feature has it."""
LARGEST_NUMBER = np.float32(2.0**95)
BLANK = np.float32(np.inf)

_FIRST_TEXT_BITS = int(np.float32(2.0**96).view(np.uint32))
_TEXTS = 2**28  # the floats from 2⁹⁶ up to infinity


@functools.lru_cache(maxsize=4096)
def column_code(name: str) -> int:
    """The code of a feature's folded name."""
    return code_of(name) or 1


def number_codes(numbers: Floats) -> Codes:
    """The codes of numbers. One that is not finite is a blank."""
    codes = numbers.clip(-LARGEST_NUMBER, LARGEST_NUMBER).astype(np.float32) + np.float32(0)  # −0 becomes 0
    codes[~np.isfinite(numbers)] = BLANK
    return codes


def value_codes(values: Sequence[Value], known: dict[str, np.float32] | None = None) -> Codes:
    """The codes of values of any type. All spellings of a value have one.

    `known` gains the code of each text, so that the calls for one batch need not hash it again.

    >>> value_codes([1, "1.0", True, None, "NA"]).tolist()
    [1.0, 1.0, 1.0, inf, inf]
    >>> bool(LARGEST_NUMBER < value_codes(["north"])[0] < BLANK)
    True
    """
    with contextlib.suppress(ValueError, OverflowError):
        return number_codes(np.fromiter(values, float, len(values)))
    cells = np.array(values, object)
    is_text = np.fromiter(map(isinstance, values, repeat(str)), bool, len(values))
    codes = np.empty(len(values), np.float32)
    codes[~is_text] = number_codes(as_numbers(cells[~is_text].tolist()))
    texts, known = cells[is_text].tolist(), {} if known is None else known
    known.update({text: _text_code(text) for text in set(texts).difference(known)})
    codes[is_text] = np.fromiter(map(known.__getitem__, texts), np.float32, len(texts))
    return codes


def _text_code(text: str) -> np.float32:
    if isinstance(value := canonical(text), str):
        return np.uint32(_FIRST_TEXT_BITS + code_of(value) % _TEXTS).view(np.float32)
    return np.float32(number_codes(np.array([value], float))[0])
