"""Convolution, its transpose and its gradients against torch, ONNX and their definition."""

import math
import warnings
from unittest.mock import create_autospec

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx.backend.test.case.node import collect_testcases

import conv_ops as co
from conv_ops._composed.split_products import SplitProducts

PAD_MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def by_definition(grad, x, weight, bias, groups, **geometry):
    """Return conv and its three gradients from whole columns, channels first, in float64."""
    size, kernel = x.shape[2:], weight.shape[2:]
    geometry |= {"channels_last": False, "backend": "reference"}
    columns = co.im2col(x.astype(float), kernel, **geometry)
    windows = columns.shape[2 + len(kernel) :]
    matrices = columns.reshape(len(x), groups, -1, math.prod(windows))
    filters = weight.astype(float).reshape(groups, len(weight) // groups, -1)
    y = (filters @ matrices).reshape(len(x), -1, *windows) + bias.reshape(-1, *[1] * len(size))
    rows = grad.astype(float).reshape(len(x), groups, -1, math.prod(windows))
    grad_x = co.col2im((filters.swapaxes(1, 2) @ rows).reshape(columns.shape), size, **geometry)
    grad_weight = (rows @ matrices.swapaxes(2, 3)).sum(0).reshape(weight.shape)
    return y, grad_x, grad_weight, rows.sum((0, 3)).ravel()


def check_every_operation(
    rng, shape, weight_shape, groups, dtype="f8", tolerance=1e-11, **geometry
):
    sizes = {key: value for key, value in geometry.items() if key != "pad_mode"}
    windows = co.output_size(shape[2:], weight_shape[2:], **sizes)
    shapes = (
        (shape[0], weight_shape[0], *windows),
        shape,
        weight_shape,
        weight_shape[:1],
        shape[1:2],
    )
    grad, x, weight, bias, image_bias = (rng.normal(size=one).astype(dtype) for one in shapes)
    y, grad_x, grad_weight, grad_bias = by_definition(grad, x, weight, bias, groups, **geometry)
    transposed = grad_x + image_bias.reshape(-1, *[1] * len(windows))
    for last in (False, True):

        def image(array, last=last):
            return np.moveaxis(array, 1, -1).copy() if last else array

        def filters(array, last=last):
            return np.moveaxis(array, (0, 1), (-1, -2)).copy() if last else array

        expected = (image(y), image(transposed), image(grad_x), filters(grad_weight), grad_bias)
        found = tuple(np.full(one.shape, np.nan, dtype) for one in expected)
        options = {"groups": groups, "channels_last": last, **geometry}
        co.conv(image(x), filters(weight), bias, out=found[0], **options)
        co.conv_backward(image(grad), image(x), filters(weight), out=found[2:], **options)
        options["spatial_shape"] = shape[2:]
        co.conv_transpose(image(grad), filters(weight), image_bias, out=found[1], **options)
        for number, (result, wanted) in enumerate(zip(found, expected, strict=True)):
            error = np.abs(result.astype(float) - wanted).max()
            assert error <= tolerance * max(np.abs(wanted).max(), 1), (number, shapes, options)


def random_geometry(rng, rank):
    return {
        "stride": rng.integers(1, 4, rank),
        "dilation": rng.integers(1, 3, rank),
        "padding": "same" if rng.random() < 0.2 else rng.integers(-1, 5, (rank, 2)),
        "rounding": str(rng.choice(["floor", "ceil", "cover_all"])),
    }


@pytest.mark.parametrize("size", [1, 2000, 1 << 20])
@pytest.mark.parametrize("pad_mode", PAD_MODES)
def test_random_geometry_in_blocks_of_any_size(pad_mode, size, block_bytes, backend):
    block_bytes(size)
    rng = np.random.default_rng([size, PAD_MODES.index(pad_mode), len(backend)])
    with co.use_backend(backend):
        for _ in range(6):
            rank = rng.integers(1, 3 if size == 1 else 4)
            batch, groups, depth, height = rng.integers(1, 4, 4)
            shape = (batch, groups * depth, *rng.integers(7, 10, rank))
            weight_shape = (groups * height, depth, *rng.integers(1, 4, rank))
            geometry = random_geometry(rng, rank)
            check_every_operation(rng, shape, weight_shape, groups, pad_mode=pad_mode, **geometry)


@pytest.mark.parametrize("size", [500, 1 << 20])
@pytest.mark.parametrize(
    ("shape", "weight_shape", "geometry"),
    [
        ((3, 4, 18, 17), (6, 2, 3, 2), {"padding": 1}),
        ((3, 4, 9, 7), (6, 2, 1, 1), {}),
        ((3, 4, 2, 2), (6, 4, 1, 1), {}),
        ((2, 4, 9, 7), (6, 4, 1, 1), {"stride": 2}),
        ((2, 4, 9, 7), (6, 4, 1, 1), {"padding": ((1, -1), (0, 0))}),
        ((2, 4, 60), (2, 2, 3), {"dilation": 25, "padding": "same"}),
        ((2, 4, 60), (2, 2, 3), {"dilation": 25, "padding": 40, "pad_mode": "reflect"}),
        ((1, 2, *[2] * 8), (2, 2, *[1, 2] * 4), {}),
        ((1, 4, *[2] * 7), (2, 2, *[1, 2] * 3, 2), {}),
    ],
)
def test_pointwise_dilated_and_high_rank_layers(shape, weight_shape, geometry, size, block_bytes):
    block_bytes(size)
    groups = shape[1] // weight_shape[1]
    with co.use_backend("cpu"):
        check_every_operation(np.random.default_rng(0), shape, weight_shape, groups, **geometry)


@pytest.mark.parametrize("size", [40_000, 1 << 20])
@pytest.mark.parametrize("dtype", ["f8", "f2"])
@pytest.mark.parametrize(
    ("shape", "weight_shape", "geometry"),
    [
        ((2, 12, 70), (2, 12, 4), {"padding": "same"}),
        ((2, 12, 70), (2, 12, 3), {"dilation": 2, "padding": ((0, 7),)}),
        ((3, 8, 9, 22), (4, 4, 3, 3), {"stride": (2, 1), "padding": ((1, 1), (5, 0))}),
        ((1, 4, 5, 6, 24), (2, 4, 3, 3, 3), {}),
    ],
)
def test_layers_with_few_filters_sum_one_axis_late(
    shape, weight_shape, geometry, dtype, size, block_bytes, monkeypatch
):
    block_bytes(size)
    monkeypatch.setattr(
        SplitProducts,
        "conv",
        spy := create_autospec(SplitProducts.conv, side_effect=SplitProducts.conv),
    )
    groups, tolerance = shape[1] // weight_shape[1], 1e-11 if dtype == "f8" else 2e-3
    check_every_operation(
        np.random.default_rng(2), shape, weight_shape, groups, dtype, tolerance, **geometry
    )
    assert spy.called


@pytest.mark.parametrize("size", [3000, 1 << 20])
@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("f4", 2e-6), ("f2", 1e-3), (ml_dtypes.bfloat16, 8e-3)]
)
def test_narrow_floats_are_accurate(dtype, tolerance, groups, size, block_bytes):
    block_bytes(size)
    shapes, rng = ((5, 4, 12, 11), (4, 4 // groups, 3, 3)), np.random.default_rng(1)
    check_every_operation(rng, *shapes, groups, dtype, tolerance, padding=1)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_values_and_gradients_match_torch(rank, groups, dtype):
    torch.manual_seed(0)
    options = {"stride": (2, 1, 3)[:rank], "dilation": (1, 2, 1)[:rank], "padding": 1}
    shapes = [(2, 4, *(9, 8, 7)[:rank]), (8, 4 // groups, *(3, 2, 3)[:rank]), (8,)]
    tensors = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    y = getattr(F, f"conv{rank}d")(*tensors, groups=groups, **options)
    grad = torch.randn_like(y)
    transposed = getattr(F, f"conv_transpose{rank}d")(grad, tensors[1], groups=groups, **options)
    expected = [y, transposed, *torch.autograd.grad(y, tensors, grad)]

    def results(x, weight, bias, grad):
        return [
            co.conv(x, weight, bias, groups=groups, **options),
            co.conv_transpose(grad, weight, groups=groups, **options),
            *co.conv_backward(grad, x, weight, groups=groups, **options),
        ]

    arrays = [tensor.detach().numpy() for tensor in (*tensors, grad)]
    torch.testing.assert_close(list(map(torch.from_numpy, results(*arrays))), expected)
    torch.testing.assert_close(ours := results(*tensors, grad), expected)
    torch.testing.assert_close(list(torch.autograd.grad(ours[0], tensors, grad)), expected[2:])


def onnx_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    operators = ([node.op_type for node in case.model.graph.node] for case in cases)
    return [
        c for c, ops in zip(cases, operators, strict=True) if ops in (["Conv"], ["ConvTranspose"])
    ]


def test_onnx_node_cases():
    cases = onnx_cases()
    assert len(cases) >= 17
    for case in cases:
        (node,), ((inputs, (expected,)),) = case.model.graph.node, case.data_sets
        given = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        padding = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower"}.get(given.get("auto_pad"), 0)
        geometry = {
            "stride": given.get("strides", 1),
            "dilation": given.get("dilations", 1),
            "padding": np.reshape(given["pads"], (2, -1)).T if "pads" in given else padding,
        }
        options = {"groups": given.get("group", 1), **geometry}
        if "output_shape" in given:
            options["spatial_shape"] = given["output_shape"]
        elif "output_padding" in given:
            least = co.input_size(inputs[0].shape[2:], inputs[1].shape[2:], **geometry)
            options["spatial_shape"] = np.add(least, given["output_padding"])
        found = (co.conv if node.op_type == "Conv" else co.conv_transpose)(*inputs, **options)
        np.testing.assert_allclose(found, expected, rtol=1e-6, err_msg=case.name, strict=True)


@pytest.mark.parametrize("groups", [1, 32])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_cell_spoils_only_its_own_windows(value, groups):
    x, weight = np.ones((2, 32, 20, 20), "f4"), np.ones((32, 32 // groups, 3, 3), "f4")
    x[0, :, 5, 8] = value
    expected = np.full((2, 32, 18, 18), 9.0 * 32 / groups, "f4")
    expected[0, :, 3:6, 6:9] = value
    np.testing.assert_array_equal(co.conv(x, weight, groups=groups), expected)


@pytest.mark.parametrize("last", [False, True])
def test_long_sums_stay_accurate(last):
    x = np.full((4, 1, 700, 700), 0.1, "f4").reshape((4, 700, 700, 1) if last else (4, 1, 700, 700))
    weight = np.ones((3, 3, 1, 1) if last else (1, 1, 3, 3), "f4")
    options = {"padding": 1, "pad_mode": "edge", "channels_last": last}
    _, grad_weight, grad_bias = co.conv_backward(x, x, weight, **options)
    np.testing.assert_allclose(grad_weight, 0.01 * x.size, rtol=1e-5)
    np.testing.assert_allclose(grad_bias, 0.1 * x.size, rtol=1e-6)
