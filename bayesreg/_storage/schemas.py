"""A `Schema` as JSON: how to read new rows, with every level and knot that was learned."""

from collections.abc import Iterable
from typing import Any

from .._data.design import Schema
from .._data.terms.encoding import Encoding
from .._data.terms.expressions import outside_grammar
from .._data.terms.variable import Factor
from .._util.errors import InputError

Record = dict[str, Any]


def written(schema: Schema) -> Record:
    """In format 2."""
    check_storable(schema.factors)
    return {
        "features": _written_encoding(schema.features),
        "noise": _written_encoding(schema.noise),
        "response": schema.response,
        "formula": schema.formula,
        "intercept": schema.intercept,
        "named": schema.named,
        "row_arguments": schema.row_arguments,
    }


def read(record: Record) -> Schema:
    """From format 2. Nothing is evaluated."""
    schema = Schema(
        features=_read_encoding(record["features"]),
        noise=_read_encoding(record["noise"]),
        response=record["response"],
        formula=record["formula"],
        intercept=record["intercept"],
        named=record["named"],
        row_arguments=record["row_arguments"],
    )
    check_storable(schema.factors)
    return schema


def from_format1(record: Record) -> Record:
    """A format-1 schema as format 2 holds it."""
    return record


def check_storable(factors: Iterable[Factor]) -> None:
    for factor in factors:
        if factor.computed and (part := outside_grammar(factor.name)):
            raise InputError(
                f"A saved fit cannot hold the formula term {factor.name!r}: {part!r} is outside "
                "the grammar that is safe to load (docs/saving.md). Add the term to the table as a "
                "column."
            )


def _written_encoding(encoding: Encoding) -> Record:
    def factor(f: Factor) -> Record:
        return {
            "name": f.name,
            "computed": f.computed,
            "categorical": f.categorical,
            "parts": f.parts,
            "order": f.order,
            "state": f.state,
        }

    terms = [[factor(f) for f in term] for term in encoding.terms]
    return {"names": encoding.names, "terms": terms, "kept": encoding.kept}


def _read_encoding(record: Record) -> Encoding:
    def factor(f: Record) -> Factor:
        return Factor(
            name=f["name"],
            computed=f["computed"],
            categorical=f["categorical"],
            parts=tuple(f["parts"]),
            order=tuple(f["order"]),
            state=f["state"],
        )

    terms = tuple(tuple(map(factor, term)) for term in record["terms"])
    kept = None if record["kept"] is None else tuple(record["kept"])
    return Encoding(tuple(record["names"]), terms, kept)
