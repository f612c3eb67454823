"""conv_ops.torch against torch itself."""

import copy
import inspect
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db

import conv_ops as co
import conv_ops.torch as cot

OP_INFOS = {
    info.name.removeprefix("nn.functional."): info
    for info in op_db
    if info.name.startswith("nn.functional.")
}
SAMPLED = [name for name in cot.__all__ if name not in ("accelerate", "fold")]


@pytest.mark.parametrize("name", SAMPLED)
def test_torchs_own_samples(name):
    info, ours, count = OP_INFOS[name], getattr(cot, name), 0
    for sample in info.sample_inputs("cpu", torch.float64, requires_grad=True):
        results = [f(sample.input, *sample.args, **sample.kwargs) for f in (ours, info.op)]
        assert_close(*results)
        values = [result[0] if isinstance(result, tuple) else result for result in results]
        if values[1].numel():
            grad = torch.randn_like(values[1])
            assert_close(*(torch.autograd.grad(value, sample.input, grad) for value in values))
        count += 1
    assert count


@pytest.mark.parametrize("name", SAMPLED)
def test_torchs_own_samples_in_its_other_dtypes(name):
    info, ours = OP_INFOS[name], getattr(cot, name)
    for dtype in sorted(info.supported_dtypes("cpu") - {torch.float64}, key=str):
        samples = info.sample_inputs("cpu", dtype)
        for _, sample in zip(range(12), samples, strict=False):
            results = [f(sample.input, *sample.args, **sample.kwargs) for f in (ours, info.op)]
            loose = {"rtol": 0.02, "atol": 0.05} if dtype in (torch.half, torch.bfloat16) else {}
            assert_close(*results, **loose)


@pytest.mark.parametrize("name", ["unfold", "fold", "adaptive_avg_pool2d", "max_pool2d"])
def test_signatures_are_torchs(name):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    theirs = F._max_pool2d if name == "max_pool2d" else getattr(F, name)
    assert parameters(getattr(cot, name)) == parameters(theirs)


def test_fold_on_torchs_samples_for_unfold():
    for sample in OP_INFOS["unfold"].sample_inputs("cpu", torch.float64):
        cols = torch.randn_like(F.unfold(sample.input, *sample.args)).requires_grad_()
        results = [f(cols, sample.input.shape[-2:], *sample.args) for f in (cot.fold, F.fold)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(y.square().sum(), cols) for y in results))


def test_unfold_and_fold_take_any_rank_and_integers():
    signal = torch.tensor([[[2**53 + 1, 7, 3]]])
    assert cot.unfold(signal, (2,)).tolist() == [[[2**53 + 1, 7], [7, 3]]]
    volume = torch.arange(12).reshape(1, 1, 2, 2, 3)
    cols = cot.unfold(volume, (2, 2, 2))
    assert cols[0].T.tolist() == [[0, 1, 3, 4, 6, 7, 9, 10], [1, 2, 4, 5, 7, 8, 10, 11]]
    assert_close(cot.fold(cols, (2, 2, 3), 2), volume * torch.tensor([1, 2, 1]))
    bright = torch.full((2, 2), 200, dtype=torch.uint8)
    assert_close(cot.fold(bright, (3,), (2,)), torch.tensor([[200, 400, 200]]))
    mask = torch.rand(1, 4, 4) > 0.5
    assert_close(cot.fold(mask, 3, 2), F.fold(mask, 3, 2))


def test_an_int_kernel_keeps_torchs_meaning():
    x = torch.randn(40, 40, 3)
    assert_close(cot.unfold(x, 3), F.unfold(x, 3))
    assert_close(cot.max_pool2d(x, 2), F.max_pool2d(x, 2))
    assert_close(cot.max_pool1d(x, 2), F.max_pool1d(x, 2))


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="takes 4 axes"):
        cot.max_pool2d(torch.ones(1, 1, 4, 4, 4), 2)
    with pytest.raises(ValueError, match="takes 4 axes"):
        cot.unfold(torch.ones(4, 4), 2)
    with pytest.raises(ValueError, match="4 rows and 9 columns"):
        cot.fold(torch.ones(1, 4, 4), 4, 2)


def test_results_can_be_viewed_where_torchs_can():
    assert cot.avg_pool2d(torch.randn(6, 6, 3).permute(2, 0, 1), 2).is_contiguous()
    assert cot.max_pool1d(torch.randn(2, 6, 3).mT, 2).is_contiguous()


@pytest.mark.parametrize("name", [name for name in SAMPLED if "pool" in name])
def test_autocast_gives_torchs_dtype(name):
    x = torch.randn(1, 2, *[4] * int(name[-2])).bfloat16()
    with torch.autocast("cpu"):
        assert getattr(cot, name)(x, 2).dtype == getattr(F, name)(x, 2).dtype


class Doubled(nn.MaxPool2d):
    def forward(self, x):
        return 2 * super().forward(x)


def model_of_every_layer():
    shared = nn.AvgPool2d(2, 1, 1, count_include_pad=False)
    return nn.Sequential(
        nn.Conv3d(2, 3, 2),
        nn.Sequential(nn.MaxPool3d(2, 1, 1), nn.AvgPool3d(2, 1, divisor_override=3)),
        *(nn.AdaptiveMaxPool3d((4, None, 9)), nn.AdaptiveAvgPool3d((3, 9, 9)), nn.Flatten(1, 2)),
        *(nn.Unfold(3, 2, 1), nn.Fold((9, 9), 3, 2, 1), shared, shared, Doubled(2, 1)),
        *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.ReLU(inplace=True), nn.AdaptiveMaxPool2d(4)),
        *(nn.AdaptiveAvgPool2d(3), nn.Flatten(2), nn.MaxPool1d(2, 1, dilation=2)),
        *(nn.AvgPool1d(2, ceil_mode=True), nn.AdaptiveMaxPool1d(3), nn.AdaptiveAvgPool1d(2)),
    ).double()


def test_accelerate_keeps_outputs_gradients_state_and_hooks():
    torch.manual_seed(0)
    original, seen = model_of_every_layer(), []
    model = copy.deepcopy(original)
    model[1][0].register_forward_hook(lambda _, __, y: seen.append(y.grad_fn.name()))
    assert cot.accelerate(model) is model
    x = torch.randn(2, 2, 6, 8, 8, dtype=torch.float64, requires_grad=True)
    results = [model(x), original(x)]
    assert_close(*results)
    pairs = zip(results, (model, original), strict=True)
    assert_close(*(torch.autograd.grad(y.square().sum(), [x, *m.parameters()]) for y, m in pairs))
    assert_close(model.state_dict(), original.state_dict())
    assert seen == ["ConvOpsBackward"]
    assert len({type(m) for m in model.modules() if type(m).__name__.startswith("ConvOps")}) == 14
    assert type(model[9]) is Doubled and isinstance(model[7], nn.AvgPool2d)


def test_an_accelerated_model_pickles_traces_and_compiles():
    layer, x = cot.accelerate(nn.MaxPool2d(2, return_indices=True)), torch.randn(1, 2, 4, 4)
    expected = co.max_pool(x, 2, return_indices=True)
    assert_close(pickle.loads(pickle.dumps(layer))(x), expected)
    assert_close(torch.fx.symbolic_trace(layer)(x), expected)
    assert_close(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), expected)
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        cot.accelerate(F.max_pool2d)
