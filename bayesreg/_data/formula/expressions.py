"""The syntax of one expression in a formula: Python's, with `backticks` around awkward names."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from ..._util.errors import InputError

STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
QUOTED = r"`(?:[^`]|``)*`"
LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"
NUMBER = rf"(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{LETTER})"

_PIECE = re.compile(
    rf"(?P<string>{STRING})|(?P<quoted>{QUOTED})|(?P<number>{NUMBER})"
    rf"|(?P<attribute>(?<=[)\]`'\"])\.{LETTER}+)|(?P<word>{LETTER}+)|(?P<sign>.)",
    re.DOTALL,
)


def quoted(name: str) -> str:
    """Return a column's name as an expression spells it."""
    plain = name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"`{name.replace('`', '``')}`"


def unquoted(spelling: str) -> str:
    return spelling[1:-1].replace("``", "`") if spelling.startswith("`") else spelling


def parse(expression: str) -> ast.expr:
    """Return the syntax tree, in which the `id` of each name is its spelling with any backticks."""
    spellings: dict[str, str] = {}

    def alias(spelling: str) -> str:
        spellings[name := f"_{len(spellings)}"] = spelling
        return f" {name} "

    def python(piece: re.Match[str]) -> str:
        head, dot, rest = piece[0].partition(".")
        if piece["quoted"]:
            return alias(piece[0])
        # Python would read the micro sign of µg as a Greek letter, which names another column.
        if piece["word"] and (head.startswith("_") or not head.isascii()):
            return alias(head) + dot + rest
        if piece["sign"] == "#":
            raise SyntaxError("a formula takes no comments")
        return " " if piece[0].isspace() else piece[0]

    try:
        tree = ast.parse(_PIECE.sub(python, expression).strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        hint = " For 'not', write ~." if re.search("!(?!=)", expression) else ""
        if re.search(r"\bas\.\w+\(", expression):  # `as` is a keyword of Python.
            hint = " For R's as.factor(g), write C(g). Convert to other types in the table."
        reason = getattr(error, "msg", error)
        raise InputError(f"Cannot read {expression!r} in the formula: {reason}.{hint}") from None
    except (RecursionError, MemoryError):
        raise too_long() from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = spellings.get(node.id, node.id)
    return tree


def text(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):
        raise too_long() from None


def too_long() -> InputError:
    return InputError(
        "An expression in the formula is too long, or nested too deeply. Add its value to the "
        "table as a column."
    )


def as_python(written: str, columns: Collection[str]) -> str:
    """Put backticks around columns such as Lot.Area and yield and write ** for the ^ of a power."""

    def respell(piece: re.Match[str]) -> str:
        word, after = piece[0], written[piece.end() : piece.end() + 40].lstrip()
        if word == "^":  # Between truth values, ^ is Python's exclusive or.
            base = re.search(r"(?<![\w.])[0-9.]+\s*$", written[: piece.start()][-40:])
            return "**" if base or re.match(r"[-+(\s]*[0-9.]", after) else word
        if not piece["word"] or word in ("True", "False", "None") or re.match("=(?!=)", after):
            return word
        parts = word.split(".")
        for end in range(len(parts) - after.startswith("("), 0, -1):
            head = ".".join(parts[:end])
            as_python_reads = unicodedata.normalize("NFKC", head) if head.isidentifier() else head
            for name in (head, as_python_reads):
                if name in columns:
                    return ".".join([quoted(name), *parts[end:]])
        return word

    return _PIECE.sub(respell, written)


def identity(expression: str) -> str:
    """Remove needless backticks, so that log(x) and log(`x`) compare equal."""
    return _PIECE.sub(lambda p: quoted(unquoted(p[0])) if p["quoted"] else p[0], expression)


def variables(tree: ast.AST) -> list[ast.Name]:
    """Return the names that stand for columns, which excludes functions and the np of np.log."""
    others = set()
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=name) | ast.Attribute(value=ast.Name(id="np") as name):
                others.add(name)
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in others]


def label_variables(tree: ast.AST) -> Iterator[ast.Name]:
    """Yield the variables whose spelling matters: those under C(), or compared with a string."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Call(func=ast.Name(id="C"), args=[ast.Name() as name, *_])
                | ast.Compare(left=ast.Name() as name, comparators=[ast.Constant(value=str())])
                | ast.Compare(left=ast.Constant(value=str()), comparators=[ast.Name() as name])
            ):
                yield name


@lru_cache(maxsize=1024)
def inputs(expression: str) -> tuple[str, ...]:
    """Return the columns that an expression reads."""
    return tuple(dict.fromkeys(unquoted(name.id) for name in variables(parse(expression))))


@lru_cache(maxsize=1024)
def declared_column(expression: str) -> str | None:
    """Return the g of C(g) or C(g, levels=…), and None for any other expression."""
    match parse(expression):
        case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=name)]):
            return unquoted(name)
    return None


class Call(NamedTuple):
    """A call in an expression."""

    function: str  # such as log or np.log
    column: str | None  # its first argument, if that is a bare column
    is_whole: bool  # whether it is the whole expression


@lru_cache(maxsize=1024)
def calls(expression: str) -> tuple[Call, ...]:
    def column(call: ast.Call) -> str | None:
        first = next(iter(call.args), None)
        return unquoted(first.id) if isinstance(first, ast.Name) else None

    tree = parse(expression)
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return tuple(Call(text(call.func), column(call), call is tree) for call in found)
