"""Remember plans, since programs repeat their calls and planning costs more than a small kernel."""

from typing import Any

from .._replay import fingerprint
from .frame import Plan, Planner, Spec

_MOST_PLANS = 1024
_plans: dict[object, Plan] = {}


def cached_plan(planner: Planner, specs: tuple[Spec, ...], options: tuple[Any, ...]) -> Plan:
    """Return `planner(*specs, *options)`."""
    exact = fingerprint(options)
    if exact is None:
        return planner(*specs, *options)
    key = (planner, specs, exact)
    if (plan := _plans.get(key)) is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = planner(*specs, *options)
    return plan
