"""Inside a task: run a request on chunks, as their own array kind would."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._planning.frame import Frame
from ..._request import Request
from ..._window import Axis, Window
from .. import kind_of
from ..masked import refuse_masks_without_meaning


class Job(NamedTuple):
    """A call's steps, as one of its tasks sees them."""

    steps: tuple[Request, ...]
    #: The batch and channel axes of this task's chunks.
    frame: Frame
    backend: str | None

    @property
    def request(self) -> Request:
        """The step that makes the results."""
        return self.steps[-1]

    def first_axis(self, block: Any) -> int:
        """Return the place of the first spatial axis in a chunk of cells or of pooled values."""
        return block.ndim - self.request.window.rank - self.frame.channels_last

    def along(self, number: int, values: Any, like: Any) -> Any:
        """Return one value per position of a spatial axis, to broadcast against `like`."""
        later = like.ndim - self.first_axis(like) - number - 1
        return np.asarray(values, like=like).reshape(-1, *[1] * later)

    def over(self, axes: Sequence[Axis], step: int = -1, **changes: Any) -> Request:
        """Return a step on this task's batch and channels, with another geometry."""
        request = self.steps[step]
        channels = self.frame.channel[0] if self.frame.channel else request.channels
        batch, window = math.prod(self.frame.batch), Window(tuple(axes))
        return request.replace(window=window, batch=batch, channels=channels, **changes)

    def run(self, steps: Sequence[Request], *blocks: Any) -> tuple[Any, ...]:
        """Return the results of `steps`, with the batch and channel axes of the chunks."""
        kind = kind_of(blocks)
        arrays = [kind.adopt(block) for block in blocks]
        return kind.run_plan(self.frame.plan(*steps), arrays, self.backend)


def unmasked(request: Request, *blocks: Any) -> list[Any]:
    """Return the data of `blocks`, having refused masked cells that `request` cannot honour."""
    if not any(map(np.ma.isMaskedArray, blocks)):
        return list(map(kind_of(blocks).adopt, blocks))
    refuse_masks_without_meaning(request, blocks)
    return [np.ma.getdata(block) for block in blocks]


def masked_like(blocks: Sequence[Any], result: Any) -> Any:
    """Return `result` as a masked array if any of `blocks` is one."""
    return np.ma.asarray(result) if any(map(np.ma.isMaskedArray, blocks)) else result


def join(blocks: Sequence[Any], axis: int = 0) -> Any:
    """Concatenate `blocks` and their masks."""
    library: Any = np.ma if any(map(np.ma.isMaskedArray, blocks)) else np
    return library.concatenate(blocks, axis)
