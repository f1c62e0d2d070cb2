"""The command `bayesreg fit`."""

import json
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from .._core.call import Call
from .._data.censoring import LIMIT, UNKNOWN_LIMIT
from .._data.formula.parser import group_terms, has_smooth, has_survival
from .._data.row_columns import ROW_COLUMNS
from .._data.statistics.stream import compress_chunk
from .._display.display import Display, printable
from .._display.labels import labelled
from .._results.posterior import Posterior
from .._results.selection import Selection
from .._util.errors import (
    InputError,
    NotANumberError,
    check_count,
    listed,
    tail_probabilities,
)
from .._util.progress import Progress
from ..models import FAMILY_CATALOGUE
from ..models._response import check_response
from . import effect_tables, files
from .as_json import as_json, by_row, scores
from .effect_tables import Tables
from .files.source import Source
from .model import chosen_model, needs_rows
from .named_files import check_outputs, source_of
from .next_command import next_command
from .roles import row_keywords, wanted_columns
from .training import streamed, whole

Selected = Callable[[], Selection | None]  # It needs refits, so it runs after the fit is shown.


def fit(arguments: Namespace) -> None:
    model = chosen_model(arguments)
    check_response(model.family, arguments.formula)
    if arguments.meta_analysis and not arguments.row_sigma:
        raise InputError("--meta-analysis needs each study's standard error. Give --row-sigma.")
    source = source_of(arguments, partial(wanted_columns, arguments))
    tail_probabilities(arguments.prob)
    check_outputs([arguments.file], [arguments.report, arguments.save])
    if arguments.select is not None:
        check_count("--select", int(arguments.select), 1)
    if arguments.cross_validate is not None:
        check_count("--cross-validate", arguments.cross_validate, 2)
    elif arguments.cv_groups and not arguments.select:
        raise InputError("--cv-groups needs --cross-validate or --select.")
    if arguments.label and not arguments.report:
        raise InputError("--label names columns in the report, so give --report too.")
    settings, groups = {"draws": arguments.draws, "seed": arguments.seed}, None

    def data(frame: object) -> tuple[object, object]:
        return (arguments.formula, frame) if arguments.formula else (frame, arguments.target)

    def options() -> dict[str, Any]:
        return row_keywords(arguments) | {"missing": arguments.missing}

    total, effects = None, Tables()
    if _streams(arguments, model, source):
        try:
            with Progress("Reading") as bar:
                total = streamed(
                    source, arguments, lambda f: compress_chunk(*data(f), **options()), bar
                )
        except NotANumberError as error:  # A censored response needs all its rows at once.
            if not re.fullmatch(f"{LIMIT}|{UNKNOWN_LIMIT}", str(error.value)):
                raise
            if arguments.stream:
                raise InputError(
                    f"{source.path} has the cell {error.value!r}. A response may hold such limits, "
                    "which are read as censored, but that needs all rows at once. Leave out "
                    "--stream."
                ) from None
    if total:
        posterior = model.fit(total.finish(), **settings)
    else:
        with Progress("Reading") as bar:
            frame, others = whole(source, arguments, bar)
        table = frame.join(others[others.columns.difference(frame.columns, sort=False)])
        effect_tables.check_subgroups(arguments, table)
        call = Call.of(model, *data(frame), options() | settings)
        posterior = Posterior(model._fitted(replace(call, aside=table.drop(columns=frame.columns))))
        for index in arguments.apply_remedy:
            posterior = posterior.apply_remedy(index)
        groups = others[arguments.cv_groups] if arguments.cv_groups else None
        effects = effect_tables.computed(posterior, arguments, table)

    labelled(posterior._fit, _labels(arguments, posterior))  # A wrong name is refused at once.
    searched: list[Selection | None] = []

    def selection() -> Selection | None:
        if not searched:
            searched.append(None)  # a search that fails is not tried again for the report
            if most := arguments.select:
                searched[0] = posterior.select(
                    None if most is True else most, seed=arguments.seed, groups=groups
                )
        return searched[0]

    try:
        (_show_json if arguments.json else _show)(posterior, arguments, groups, selection, effects)
    except Exception:
        # A reader that stops early, as `head` does, must not cost the files. Ctrl-C is not an
        # Exception, so it stops the command with nothing written.
        _write_files(posterior, arguments, selection)
        raise
    _write_files(posterior, arguments, selection)


def _labels(arguments: Namespace, posterior: Posterior) -> dict[str, str] | None:
    """Read each COL=TEXT. Either side may hold an equals sign, so a column's own name decides."""
    schema, labels = posterior._fit.problem.schema, {}
    for text in arguments.label:
        named = [name for name in (*schema.inputs, schema.response) if text.startswith(f"{name}=")]
        column = max(named, key=len, default=text.partition("=")[0])
        labels[column] = text[len(column) + 1 :]
    return labels or None


def _effects(arguments: Namespace, posterior: Posterior) -> list[Any] | None:
    """Put --effect on the report's first screen, with its --by if that is one predictor."""
    if not arguments.effect:
        return None
    by, predictors = arguments.by, posterior._fit.problem.schema.predictors
    return [(arguments.effect, *by) if len(by) == 1 and by[0] in predictors else arguments.effect]


def _streams(arguments: Namespace, model: Any, source: Source) -> bool:
    whole_table = {
        "--missing impute": arguments.missing == "impute",
        "--cross-validate": arguments.cross_validate,
        "--select": arguments.select,
        "--apply-remedy": arguments.apply_remedy,
        "--effect": arguments.effect,
        "--row-labels": arguments.row_labels,
        f"--family {arguments.family}": arguments.family in FAMILY_CATALOGUE,
        **{
            f"--{name.replace('_', '-')}": getattr(arguments, name)
            for name, column in ROW_COLUMNS.items()
            if column.needs
        },
        "--meta-analysis": arguments.meta_analysis,
        "Surv": has_survival(arguments.formula),
        "A smooth": has_smooth(arguments.formula),
        "A random effect": group_terms(arguments.formula),
    }
    flag = next((flag for flag, present in whole_table.items() if present), None)
    if arguments.stream is None:
        return not (flag or needs_rows(model)) and files.is_large(source)
    if arguments.stream and flag:
        raise InputError(f"{flag} needs all rows at once. Leave out --stream.")
    return arguments.stream


def _show(
    posterior: Posterior, arguments: Namespace, groups: Any, selection: Selected, effects: Tables
) -> None:
    shown = posterior._display(arguments.prob, arguments.meta_analysis)
    if inputs := posterior._fit.problem.schema.predictors:
        shown = shown._replace(above=[*shown.above, f"Columns used: {listed(inputs, 60)}."])
    print(shown.text(most_rows=None), flush=True)
    for shown in effect_tables.displays(effects, arguments, posterior._fit.problem.kind.has_levels):
        print("", shown.text(None), sep="\n", flush=True)
    if arguments.importance:
        table = posterior.importance(arguments.prob)
        importance = Display("Importance of each term", [], table, [])
        print("", importance.text(None), sep="\n", flush=True)
    if folds := arguments.cross_validate:
        print("", posterior.cross_validate(folds, groups, arguments.seed), sep="\n", flush=True)
    if selected := selection():
        print("", selected._display().text(None), sep="\n", flush=True)
    if command := next_command(posterior._fit, arguments.argv):
        print("", "To refit with the first remedy, run:", printable(command), sep="\n", flush=True)


def _show_json(
    posterior: Posterior, arguments: Namespace, groups: Any, selection: Selected, effects: Tables
) -> None:
    result = as_json(posterior, arguments.prob)
    result["next_command"] = next_command(posterior._fit, arguments.argv)
    result |= effect_tables.as_json(effects, posterior._fit.problem.kind.has_levels)
    if arguments.importance:
        result["importance"] = by_row(posterior.importance(arguments.prob))
    if folds := arguments.cross_validate:
        result["cross_validation"] = scores(posterior.cross_validate(folds, groups, arguments.seed))
    if selected := selection():
        sizes = by_row(selected.table.drop(columns=["size", "term"]))
        result["selection"] = {"order": selected.order, "suggested_size": selected.suggested_size}
        result["selection"]["table"] = [{"size": size} | row for size, row in sizes.items()]
    print(json.dumps(result, indent=2, allow_nan=False))


def _write_files(posterior: Posterior, arguments: Namespace, selection: Selected) -> None:
    if arguments.save:
        posterior.save(arguments.save)
        print(f"Saved the fit to {arguments.save}", file=sys.stderr)
    if arguments.report:
        from .._report import document as report

        command = f"bayesreg {shlex.join(arguments.argv)}"
        search = selected._search if (selected := selection()) else None
        options: Any = {"prob": arguments.prob, "command": command, "search": search}
        options |= {
            "labels": _labels(arguments, posterior),
            "effects": _effects(arguments, posterior),
        }
        report.write(
            posterior._fit, arguments.report, **options, meta_analysis=arguments.meta_analysis
        )
        print(f"Wrote the report to {arguments.report}", file=sys.stderr)
