"""Remember what is worked out from a request, since that costs more than a small kernel."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._request import Request

_MOST_RESULTS = 1024
Function = TypeVar("Function", bound=Callable[..., Any])


def per_request(function: Function) -> Function:
    """Cache `function(request, *arguments)` by the request's identity.

    Hashing a request is slow, and impossible when its sizes are symbolic.
    """
    results: dict[object, tuple[Request, Any]] = {}

    def cached(request: Request, *arguments: Any) -> Any:
        key = (id(request), arguments)
        if (entry := results.get(key)) is None:
            if len(results) >= _MOST_RESULTS:
                results.clear()
            # The entry holds the request, so that no other object takes its address.
            entry = results[key] = (request, function(request, *arguments))
        return entry[1]

    return cached  # type: ignore[return-value]
