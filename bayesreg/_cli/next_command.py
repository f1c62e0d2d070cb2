"""The command line that applies a fit's first remedy."""

import shlex
from argparse import Namespace

from .._analysis.checks.cautions import numbered_findings
from .._analysis.fit import Fit
from .._data.formula.parser import named_columns
from .arguments import parse, written


def next_command(fit: Fit, argv: list[str]) -> str | None:
    """Return the same command with the remedy in its flags, or None if there is no remedy.

    If no flag can make the change, as when it needs a new column, the line has --apply-remedy.
    """
    found = [(k, f.remedy) for k, f in enumerate(numbered_findings(fit)) if f.remedy]
    if not found:
        return None
    (index, remedy), values = found[0], vars(parse(argv))
    # A remedy may need all the rows, and a large file is streamed anyway if it does not.
    values["stream"] = values["stream"] and None
    if remedy.flags is None or values["apply_remedy"]:
        values["apply_remedy"] = [*values["apply_remedy"], index]
    else:
        values |= remedy.flags
        call = remedy.applied(fit.as_called)
        if call.formula != fit.as_called.formula:
            values |= {"formula": call.formula, "target": None}
        if call.table is not None:
            used = {*named_columns(call.formula, None, call.columns), *call.model._times}
            new = used - set(fit.as_called.columns)
            values["exclude"] = [name for name in values["exclude"] if name not in new]
    return shlex.join(["bayesreg", *written(Namespace(**values))])
