"""R's Surv(time, status), which stands for the response log(time) with its censored rows."""

import ast
from typing import NamedTuple

from ..._util.errors import InputError
from .expressions import text, variables

_SIDES = {"right": 1, "left": -1}
_LOGS = "log", "log2", "log10", "log1p"


class Survival(NamedTuple):
    response: ast.expr
    status: ast.expr
    side: int  # the code of a censored row


def survival(call: ast.Call) -> Survival:
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    side = _SIDES.get(getattr(options.pop("type", None), "value", "right"))
    parts = [*call.args, *(options.pop(name) for name in ("time", "event") if name in options)]
    if options or not side or len(parts) != 2 or not all(map(variables, parts)):
        raise InputError(
            f"Cannot fit {text(call)}. Write Surv(time, status), with type='left' for left "
            "censoring. For interval censoring and late entry, see docs/unsupported.md."
        )
    if isinstance(parts[0], ast.Call) and text(parts[0].func).removeprefix("np.") in _LOGS:
        raise InputError(
            f"Surv takes the log of the time itself, so {text(call)} would take it twice. Give it "
            "the time as it is."
        )
    logged = ast.Call(ast.Name("log"), parts[:1], [])
    return Survival(logged, parts[1], side)
