"""ONNX's own node cases, loaded from the installed package."""

import math
import warnings
from functools import cache

import numpy as np
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.helper import get_attribute_value

import conv_ops as co

AUTO_PAD = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower", b"VALID": "valid"}


@cache
def node_cases():
    # Loading builds the cases of every operator, some of which overflow on purpose.
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


def geometry(attributes, rank):
    pads = attributes.get("pads", [0] * 2 * rank)
    pairs = list(zip(pads[:rank], pads[rank:], strict=True))
    return {
        "stride": attributes.get("strides", 1),
        "dilation": attributes.get("dilations", 1),
        "padding": AUTO_PAD.get(attributes.get("auto_pad"), pairs),
        "rounding": "ceil" if attributes.get("ceil_mode") else "floor",
    }


def windowed(pool, x, attributes, **options):
    return pool(x, attributes["kernel_shape"], **geometry(attributes, x.ndim - 2), **options)


def plane_starts(shape):
    """ONNX numbers cells across the whole tensor."""
    planes = np.arange(math.prod(shape[:2])).reshape(*shape[:2], *[1] * (len(shape) - 2))
    return planes * math.prod(shape[2:])


def max_pool(x, **attributes):
    indices = windowed(co.max_pool, x, attributes, return_indices=True)[1]
    order = "F" if attributes.get("storage_order") else "C"
    indices = np.ravel_multi_index(np.unravel_index(indices, x.shape[2:]), x.shape[2:], order=order)
    return windowed(co.max_pool, x, attributes), indices + plane_starts(x.shape)


def average_pool(x, count_include_pad=0, **attributes):
    return [
        windowed(co.avg_pool, x, attributes, divisor="kernel" if count_include_pad else "valid")
    ]


def col2im(cols, size, kernel, **attributes):
    options = geometry(attributes, len(size))
    cols = cols.reshape(len(cols), -1, *kernel, *co.output_size(size, kernel, **options))
    return [co.col2im(cols, size, **options)]


def max_unpool(values, indices, shape=None, *, kernel_shape, **attributes):
    if shape is None:
        size = co.input_size(
            values.shape[2:], kernel_shape, **geometry(attributes, values.ndim - 2)
        )
        shape = (*values.shape[:2], *size)
    return [co.max_unpool(values, indices - plane_starts(shape), shape[2:])]


OPERATORS = {
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "LpPool": lambda x, p=2, **attributes: [windowed(co.lp_pool, x, attributes, p=p)],
    "GlobalMaxPool": lambda x: [co.adaptive_max_pool(x, [1] * (x.ndim - 2))],
    "GlobalAveragePool": lambda x: [co.adaptive_avg_pool(x, [1] * (x.ndim - 2))],
    "GlobalLpPool": lambda x, p=2: [co.lp_pool(x, x.shape[2:], p=p)],
    "Col2Im": col2im,
    "MaxUnpool": max_unpool,
}


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases(operator, backend):
    cases = [c for c in node_cases() if [n.op_type for n in c.model.graph.node] == [operator]]
    assert cases
    for case in cases:
        attributes = {a.name: get_attribute_value(a) for a in case.model.graph.node[0].attribute}
        for inputs, outputs in case.data_sets:
            with co.use_backend(backend):
                results = OPERATORS[operator](*inputs, **attributes)
            for result, output in zip(results[: len(outputs)], outputs, strict=True):
                np.testing.assert_allclose(
                    result, output, case.rtol, 1e-6, err_msg=case.name, strict=True
                )
