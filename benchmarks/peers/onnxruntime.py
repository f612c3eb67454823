"""ONNX Runtime: a prepared session of one operator, with and without its blocked layout."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

from .. import machine
from ..case import Contender
from ..problem import Problem
from . import is_direct_too_slow

_OPSET, _IR_VERSION = 18, 9
_BLOCK = 8  # The blocked layout needs two spatial axes and a multiple of this many channels.


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    operator = _operator(problem)
    if operator is None or is_direct_too_slow(problem):
        return
    name, attributes = operator
    x, constants = arrays[0], {}
    if name == "Col2Im":
        x = x.reshape(problem.batch, -1, prod(problem.windows))
        constants = {"size": np.array(problem.size), "kernel": np.array(problem.kernel)}
    source, target = ("first", "pooled") if problem.channels_last else ("x", "y")
    nodes = [helper.make_node(name, [source, *constants], [target], **attributes)]
    if problem.channels_last:
        last = problem.rank + 1
        before = helper.make_node("Transpose", ["x"], [source], perm=[0, last, *range(1, last)])
        after = helper.make_node("Transpose", [target], ["y"], perm=[0, *range(2, last + 1), 1])
        nodes = [before, *nodes, after]
    yield session(nodes, x, constants, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
    if "Pool" in name and problem.rank == 2 and problem.channels % _BLOCK == 0:
        yield session(nodes, x, constants, ort.GraphOptimizationLevel.ORT_ENABLE_BASIC)


def session(
    nodes: Sequence[Any], x: np.ndarray, constants: Mapping[str, np.ndarray], level: Any
) -> Contender:
    """A contender that runs ONNX `nodes`, which go from "x" to "y"."""
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        nodes,
        "benchmark",
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    options = ort.SessionOptions()
    options.intra_op_num_threads = machine.threads()
    options.graph_optimization_level = level
    prepared = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return Contender("onnxruntime", partial(prepared.run, ["y"], {"x": x}))


def _operator(problem: Problem) -> tuple[str, dict[str, Any]] | None:
    if problem.options.keys() - {"layout", "divisor", "p"}:
        return None
    if problem.dtype not in ("float32", "float16") and problem.operation != "max_pool":
        return None
    steps = {"strides": problem.stride, "pads": problem.padding * 2}
    dilated = {**steps, "dilations": problem.dilation}
    window = {"kernel_shape": problem.kernel}
    is_global = max(problem.kernel) == 1
    match problem.operation:
        case "col2im" if problem.layout == "ncko" and not problem.channels_last:
            return "Col2Im", dilated
        case "adaptive_max_pool" if is_global:
            return "GlobalMaxPool", {}
        case "adaptive_avg_pool" if is_global:
            return "GlobalAveragePool", {}
        case _ if any(axis.padding >= axis.kernel for axis in problem.axes):
            return None
        case "max_pool" if problem.dtype != "uint16":
            return "MaxPool", window | dilated
        case "avg_pool" if not problem.is_dilated:
            return "AveragePool", window | steps | {"count_include_pad": +problem.counts_padding}
        case "lp_pool":
            return "LpPool", window | dilated | {"p": problem.options.get("p", 2)}
    return None
