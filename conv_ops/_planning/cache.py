"""Remember plans, since programs repeat their calls and planning costs more than a small kernel."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._replay import fingerprint
from .frame import Spec

T = TypeVar("T")

_MOST_PLANS = 1024
_plans: dict[object, Any] = {}


def cached_plan(planner: Callable[..., T], specs: tuple[Spec, ...], options: tuple[Any, ...]) -> T:
    """Return `planner(*specs, *options)`."""
    exact = fingerprint(options)
    if exact is None:
        return planner(*specs, *options)
    key = (planner, specs, exact)
    plan: T | None = _plans.get(key)
    if plan is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = planner(*specs, *options)
    return plan
