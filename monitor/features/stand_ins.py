"""Stand-ins: hashes that replace text in stored rows, and keep what drift tests need to know of it.

They are part of the store's format. They are made without a secret key, so that findings do not depend on
one. A hash of a guessable text can be reversed, so rows that hold them are stored only encrypted.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

SCRUBBED = {reason: f"#scrubbed:{reason}" for reason in ("id", "time", "text")}
"""What is left of each value in a column that has been judged to hold ids, times or free text."""

_VALUE = re.compile(r"#([0-9a-f]{8}):(\d{1,9})(d?)")
_KEY = re.compile(r"@[0-9a-f]{16}")
_QUOTED_KEY = re.compile(f'"({_KEY.pattern})"')
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.](\d\d?|[a-z]{3})[-/.]\d\d(\d\d)?)([t ].*)?"
    r"|(19|20)\d\d(-\d\d|-?[qw]\d\d?)",
    re.IGNORECASE,
)


class Traits(NamedTuple):
    """The properties of a text by which dates and free text are told from categories."""

    spaces: int
    is_date: bool


def code_of(value: str | float) -> int:
    """A category's hash of 32 bits. A text and its stand-in have the same one."""
    if isinstance(value, str) and (found := _VALUE.fullmatch(value)):
        return int(found[1], 16)
    return int.from_bytes(hashlib.blake2s(repr(value).encode(), digest_size=4).digest())


def traits_of(text: str) -> Traits:
    """The traits of a text. For a stand-in, they are those of the text that it replaces."""
    if found := _VALUE.fullmatch(text):
        return Traits(int(found[2]), bool(found[3]))
    return Traits(text.count(" "), bool(_DATE.fullmatch(text)))


def hide_value(text: str) -> str:
    """The stand-in for a value: its hash, its number of spaces, and `d` if it is a date.

    >>> hidden = hide_value("Ward 4 North")
    >>> "Ward" in hidden, code_of(hidden) == code_of("Ward 4 North"), traits_of(hidden)
    (False, True, Traits(spaces=2, is_date=False))
    """
    spaces, is_date = traits_of(text)
    return f"#{code_of(text):08x}:{spaces}{'d' * is_date}"


def hide_key(name: str) -> str:
    """The stand-in for a key, which may be data too, as in a map from diagnoses to counts."""
    return "@" + hashlib.blake2s(name.encode(), digest_size=8).hexdigest()


def is_hidden(text: str) -> bool:
    """Whether a value or a key is a stand-in."""
    return bool(_VALUE.fullmatch(text) or _KEY.fullmatch(text))


def reveal_keys(texts: Sequence[str], spellings: Mapping[str, str]) -> list[str]:
    """JSON objects in which the stand-ins of some names are replaced by those names' spellings.

    >>> reveal_keys([f'{{"{hide_key("care_unit")}":1}}'], {"care_unit": "Care Unit"})
    ['{"Care Unit":1}']
    """
    if not spellings or '"@' not in "".join(texts):
        return list(texts)
    known = {hide_key(name): json.dumps(spelling) for name, spelling in spellings.items()}
    return [
        _QUOTED_KEY.sub(lambda found: known.get(found[1], found[0]), text) if '"@' in text else text
        for text in texts
    ]
