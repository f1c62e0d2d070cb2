"""Split a formula into names, numbers, operators and stretches of code."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..._util.errors import InputError
from .expressions import LETTER, NUMBER, QUOTED, STRING, unquoted

_ATOM = re.compile(rf"(?P<number>{NUMBER})|{LETTER}+|{QUOTED}")
_SIGN = re.compile(r"\*\*|%in%|[<>=!]=|//|\S")
_SUFFIX = re.compile(rf"\s*(?=\()|(?=\[)|(?<=[)\]`])\.{LETTER}+")
_INSIDE = re.compile(rf"{STRING}|{QUOTED}|(?P<opens>[(\[{{])|(?P<closes>[)\]}}])", re.DOTALL)


class Token(NamedTuple):
    kind: Literal["name", "number", "code", "sign", "end"]
    text: str  # a name without its backticks, and code without its braces
    start: int
    end: int


def tokenize(formula: str) -> Iterator[Token]:
    end = 0
    while sign := _SIGN.search(formula, end):
        start = sign.start()
        atom = _ATOM.match(formula, start)
        if sign[0] == "{":
            end = _closed(formula, start)
            yield Token("code", formula[start + 1 : end - 1], start, end)
        elif sign[0] in "\"'" and (string := re.compile(STRING).match(formula, start)):
            yield Token("sign", string[0], start, end := string.end())
        elif not atom or atom[0] == ".":
            yield Token("sign", sign[0], start, end := sign.end())
        elif atom["number"]:
            yield Token("number", atom[0], start, end := atom.end())
        elif (end := _end_of_call(formula, atom.end())) > atom.end():
            yield Token("code", formula[start:end], start, end)
        else:
            yield Token("name", unquoted(atom[0]), start, end)
    yield Token("end", "", len(formula), len(formula))


def _end_of_call(formula: str, end: int) -> int:
    """Return the position after the arguments, subscripts and methods that follow a name."""
    while suffix := _SUFFIX.match(formula, end):
        end = suffix.end() if suffix[0].strip() else _closed(formula, suffix.end())
    return end


def _closed(formula: str, start: int) -> int:
    depth = 0
    for piece in _INSIDE.finditer(formula, start):
        depth += bool(piece["opens"]) - bool(piece["closes"])
        if not depth and formula[start] + piece[0] in ("()", "[]", "{}"):
            return piece.end()
        if not depth:
            break
    raise unreadable(formula, f"the {formula[start]!r} at position {start + 1} is never closed.")


def unreadable(formula: str, reason: str) -> InputError:
    shown = formula if len(formula) <= 200 else f"{formula[:200]}…"
    return InputError(f"Cannot read the formula {shown!r}: {reason}")
