"""Make a plan for each mode of a posterior, by the planner for its route."""

from ..._core.problem import Problem
from ..._util.types import Values
from ..initialise.initial_fit import initial_fits
from ..initialise.result import InitialFit
from ..route import Data, Method, choose_route
from . import absorbed, compressed, errors_in_x, plain, row_by_row
from .padding import with_padding
from .planning import Plan, Planning
from .single_precision import SinglePrecision
from .structure import structure_of

_PLANNERS = {
    Data.COMPRESSED: compressed.plan,
    Data.ABSORBED: absorbed.plan,
    Data.ROWS: row_by_row.plan,
}


def make_plans(
    problem: Problem, estimates: Values | None = None, near: InitialFit | None = None
) -> list[Plan]:
    """Get a plan for each mode, or for the mode `near`, given the `estimates` of an earlier run."""
    known, structure = (estimates or {}) | problem.joint.fixed, structure_of(problem.joint)
    fits, plans = initial_fits(problem, structure, known, near), []
    for fit in fits:
        route = choose_route(problem, fit, len(fits))
        planning = Planning(problem.keeping_constrained(), structure, fit, known, route)
        if route.method is Method.PLAIN:
            return [plain.plan(planning)]
        planner = errors_in_x.plan if route.sheared else _PLANNERS[route.data]
        plan = with_padding(planner(planning))
        if route.single_precision:
            plan = plan._replace(target=SinglePrecision.of(plan.target, plan.route.in_step))
        plans.append(plan)
    return plans
