"""Names of scenes, cameras, identities and classes, as tools and people spell them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal

_FLOAT = re.compile(r"-?[0-9]+([.,][0-9]+|([.,][0-9]+)?[eE][+-][0-9]{1,2})")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_IDLE_DIGITS = re.compile(r"(?<![0-9.,])0+(?=[0-9])|(?<=[0-9])[.,]0+$")  # as in 007 and 7.0


def read_names(cells: Sequence[str], blank: Collection[str] = ()) -> list[str]:
    """A column's names, less what only the way of saving added.

    That is the spaces around them, macOS's second spelling of an accent, and the ".0" that pandas and NumPy
    give to a whole column of whole numbers. A cell in ``blank`` becomes "".
    """
    spellings = dict.fromkeys(blank, "")
    names = {}
    for cell in dict.fromkeys(cells):
        name = cell.strip()
        names[cell] = spellings.setdefault(unicodedata.normalize("NFC", name), name)
    if all(_FLOAT.fullmatch(name) and not is_rounded(name) for name in names.values() if name):
        numbers = {cell: Decimal(name.replace(",", ".")) for cell, name in names.items() if name}
        if all(number == int(number) for number in numbers.values()):
            names |= {cell: str(int(number)) for cell, number in numbers.items()}
    return list(map(names.__getitem__, cells))


def is_rounded(name: str) -> bool:
    """Whether a name is a number that has lost its last digits, as 1.23457E+11 has."""
    return bool(_FLOAT.fullmatch(name)) and int(Decimal(name.replace(",", ".")).as_tuple().exponent) > 0


def plain_spelling(name: str) -> str:
    """The same for two names that a person would take for one."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", _INVISIBLE.sub("", name))
    return _IDLE_DIGITS.sub("", " ".join(name.casefold().replace("_", " ").split()).strip("'."))
