"""The pluggy hook, and discovery of the plugins that implement it."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points

import pluggy

from .backend import Backend

GROUP = "conv_ops"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


class _Hooks:
    @_hookspec
    def conv_ops_backends(self) -> Iterable[Backend]:
        """Return the plugin's backends. Import nothing heavy here: every user pays for it."""
        raise NotImplementedError


class _Broken(Backend):
    """Stands in for a plugin that failed to load, so that `backends()` can say why."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self._reason = name, reason

    def unavailable(self) -> str:
        return self._reason


def discover() -> tuple[dict[str, Backend], list[str]]:
    """Return every backend by name, and a complaint for each plugin that failed to load."""
    found: dict[str, Backend] = {}
    # A failure here must be loud, or the reference backend would quietly do all the work.
    for module in ("conv_ops._cpu.backend", "conv_ops._reference"):
        found |= _backends_of(partial(import_module, module), found)
    complaints = []
    for entry in entry_points(group=GROUP):
        try:
            found |= _backends_of(entry.load, found)
        except (Exception, SystemExit) as error:
            reason = f"plugin {entry.value!r} failed to load: {type(error).__name__}: {error}"
            found.setdefault(entry.name, _Broken(entry.name, reason))
            complaints.append(f"conv_ops {reason}; repair or uninstall it")
    return found, complaints


def _backends_of(load: Callable[[], object], taken: dict[str, Backend]) -> dict[str, Backend]:
    # One manager per plugin, because a shared hook call stops at the first plugin that raises.
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(_Hooks)
    manager.register(load())
    manager.check_pending()
    offered = [backend for batch in manager.hook.conv_ops_backends() for backend in batch]
    if not offered:
        raise ValueError("it registers no backend through a conv_ops_backends hook")
    for backend in offered:
        if not isinstance(backend, Backend):
            raise TypeError(f"its hook returned {backend!r}, which is not a conv_ops.Backend")
        if backend.name in taken:
            raise ValueError(f"the backend name {backend.name!r} is taken")
        int(backend.priority)
    return {backend.name: backend for backend in offered}
