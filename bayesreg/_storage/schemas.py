"""A `Schema` as JSON: how to read new rows, with every level and knot that was learned."""

from collections.abc import Iterable
from typing import Any

from .._data.encoding.encoding import Encoding
from .._data.encoding.factor import Factor, Fill
from .._data.encoding.grouping import Grouping, Varying
from .._data.formula.functions import evaluated_as
from .._data.formula.grammar import outside_grammar
from .._data.schema import Schema
from .._data.tables.dates import DateColumn
from .._data.timeline import Timeline
from .._util.errors import InputError

Record = dict[str, Any]


def written(schema: Schema) -> Record:
    """Return the record of a schema."""
    check_storable(schema.factors)
    return {
        "features": _written_encoding(schema.features),
        "noise": _written_encoding(schema.noise),
        "has_hurdle": schema.has_hurdle,
        "response": schema.response,
        "response_state": schema.response_state,
        "computed_response": schema.computed_response,
        "formula": schema.formula,
        "intercept": schema.intercept,
        "named": schema.named,
        "row_arguments": schema.row_arguments,
        "x_sigma": schema.x_sigma,
        "offsets": [_written_factor(factor) for factor in schema.offsets],
        "groups": [_written_grouping(grouping) for grouping in schema.groups],
        "outcomes": schema.outcomes,
        "levels": schema.levels,
        "source": schema.source,
        "event": schema.event and _written_factor(schema.event),
        "timeline": schema.timeline and _written_timeline(schema.timeline),
    }


def read(record: Record) -> Schema:
    """Rebuild a schema from its record, without evaluating anything."""
    schema = Schema(
        features=_read_encoding(record["features"]),
        noise=_read_encoding(record["noise"]),
        has_hurdle=record.get("has_hurdle", False),
        response=record["response"],
        response_state=record.get("response_state", "{}"),
        computed_response=record["computed_response"],
        formula=record["formula"],
        intercept=record["intercept"],
        named=record["named"],
        row_arguments=record["row_arguments"],
        x_sigma=record.get("x_sigma", {}),
        offsets=tuple(map(_read_factor, record["offsets"])),
        groups=tuple(map(_read_grouping, record.get("groups", ()))),
        outcomes=tuple(record.get("outcomes", ())),
        levels=tuple(record.get("levels", ())),
        source=tuple(record.get("source", ())),
        timeline=record["timeline"] and _read_timeline(record["timeline"]),
        event=record["event"] and _read_factor(record["event"]),
    )
    check_storable(schema.factors)
    return schema


def check_storable(factors: Iterable[Factor]) -> None:
    for factor in factors:
        if factor.computed and (part := outside_grammar(evaluated_as(factor.name, factor.state))):
            raise InputError(
                f"A saved fit cannot hold the formula term {factor.name!r}: {part!r} is outside "
                "the grammar that is safe to load (docs/formulas.md, 'Formulas in a saved fit'). "
                "Add the term to the table as a column."
            )


def _written_encoding(encoding: Encoding) -> Record:
    terms = [[_written_factor(factor) for factor in term] for term in encoding.terms]
    return {"names": encoding.names, "terms": terms, "kept": encoding.kept}


def _read_encoding(record: Record) -> Encoding:
    terms = tuple(tuple(map(_read_factor, term)) for term in record["terms"])
    kept = None if record["kept"] is None else tuple(record["kept"])
    return Encoding(tuple(record["names"]), terms, kept)


def _written_grouping(grouping: Grouping) -> Record:
    return {
        "by": [_written_factor(factor) for factor in grouping.by],
        "cells": grouping.cells,
        "parts": [
            {
                "intercept": p.intercept,
                "slopes": _written_encoding(p.slopes),
                "correlated": p.correlated,
            }
            for p in grouping.parts
        ],
        "counts": grouping.counts,
        "moments": grouping.moments,
    }


def _read_grouping(record: Record) -> Grouping:
    return Grouping(
        by=tuple(map(_read_factor, record["by"])),
        cells=tuple(map(tuple, record["cells"])),
        parts=tuple(
            Varying(
                intercept=p["intercept"],
                slopes=_read_encoding(p["slopes"]),
                correlated=p["correlated"],
            )
            for p in record["parts"]
        ),
        counts=tuple(record["counts"]),
        moments=tuple(map(tuple, record["moments"])),
    )


def _written_timeline(timeline: Timeline) -> Record:
    return {
        "time": timeline.time,
        "series": timeline.series and _written_factor(timeline.series),
        "unit": timeline.unit,
        "origin": timeline.origin,
        "step": timeline.step,
        "phases": timeline.phases,
        "day_first": timeline.day_first,
        "time_of_day": timeline.time_of_day,
    }


def _read_timeline(record: Record) -> Timeline:
    return Timeline(
        time=record["time"],
        series=record["series"] and _read_factor(record["series"]),
        unit=record["unit"],
        origin=record["origin"],
        step=record["step"],
        phases=tuple(record["phases"]),
        day_first=record["day_first"],
        time_of_day=record["time_of_day"],
    )


def _written_factor(factor: Factor) -> Record:
    return {
        "name": factor.name,
        "computed": factor.computed,
        "categorical": factor.categorical,
        "parts": factor.parts,
        "order": factor.order,
        "state": factor.state,
        "by_value": factor.by_value,
        "sums_to_one": factor.sums_to_one,
        "fills": [[fill.column, fill.value, fill.missing, fill.twin] for fill in factor.fills],
        "indicator": factor.indicator,
        "completed": factor.completed,
        "dates": [[date.name, date.durations, date.day_first] for date in factor.dates],
    }


def _read_factor(record: Record) -> Factor:
    return Factor(
        name=record["name"],
        computed=record["computed"],
        categorical=record["categorical"],
        parts=tuple(record["parts"]),
        order=tuple(record["order"]),
        state=record["state"],
        by_value=record["by_value"],
        sums_to_one=record["sums_to_one"],
        fills=tuple(
            Fill(column=column, value=value, missing=missing, twin=twin)
            for column, value, missing, twin in record.get("fills", ())
        ),
        indicator=record.get("indicator", False),
        completed=record.get("completed", False),
        dates=tuple(
            DateColumn(name=name, durations=durations, day_first=day_first)
            for name, durations, day_first in record.get("dates", ())
        ),
    )
