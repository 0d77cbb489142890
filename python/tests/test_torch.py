"""PyTorch's tensors and the custom ops, on the emulator and on a GPU."""

import importlib
import math

import pytest

import ptxrt

torch = pytest.importorskip("torch")
ops = importlib.import_module("ptxrt.torch")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_tensor_gives_a_tensor(on, dtype):
    base = on.random(8, 8, dtype=getattr(torch, dtype))
    for x in (base, base.T, base[1:, 1::2], base[:0], base[0].expand(3, 8)):
        y, lse = ptxrt.softmax(x, lse=True, device=on.device)
        assert y.is_contiguous()
        torch.testing.assert_close(y, x.double().softmax(1).to(x.dtype))
        torch.testing.assert_close(lse, x.double().logsumexp(1, True).to(lse.dtype))
    assert ptxrt.softmax(base, out_dtype=torch.bfloat16, device=on.device).dtype == torch.bfloat16


def test_a_gradient_is_never_dropped_silently(on):
    x = torch.nn.Parameter(on.random(2, 4))
    with pytest.raises(ptxrt.InvalidError, match=r"'x' requires grad.*ptxrt\.torch"):
        ptxrt.softmax(x, device=on.device)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            y = ptxrt.softmax(x, out=torch.empty_like(x), device=on.device)
            torch.testing.assert_close(y, x.softmax(1))


def test_autograd_sees_a_write(on):
    saved = on.random(4)
    product = (on.random(4, grad=True) * saved).sum()
    ptxrt.softmax(saved, out=saved, device=on.device)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_cpu_tensors_need_the_emulator_by_name():
    for function in (ptxrt.softmax, ops.softmax):
        with pytest.raises(ptxrt.InvalidError, match='device="emulator"'):
            function(torch.zeros(3))


EVERYTHING = {
    "scale": 0.7,
    "softcap": 1.5,
    "mask": (5,),
    "sink": (3, 1),
    "lengths": [[5], [2], [0]],
}
CASES = [
    ("softmax", {"x": (3, 5)}),
    ("softmax", {"x": (2, 3, 4), "axis": 1, "scale": -0.5}),
    ("softmax", {"x": (3, 5), "mask": (3, 5)}),
    ("softmax", {"x": (2, 3), "mask": [True, False, True]}),
    ("log_softmax", {"x": (2, 3), "mask": [True, False, True]}),
    ("softmax", {"x": (3, 5), "lengths": [[5], [2], [0]], "dead_rows": "zero"}),
    ("softmax", {"x": (3, 5), "row_scale": (3, 1), **EVERYTHING}),
    ("log_softmax", {"x": (3, 5), "axis": 0, "scale": 2.0}),
    ("log_softmax", {"x": (3, 5), "row_scale": (3, 1), **EVERYTHING}),
    ("causal_softmax", {"x": (2, 3, 3), "scale": 0.5}),
    ("causal_softmax", {"x": (6, 3), "seq_len": 3, "window": 2}),
    ("causal_softmax", {"x": (5, 3), "align": "bottom_right"}),
    ("causal_softmax", {"x": (3, 5), "align": "bottom_right", **EVERYTHING}),
    ("bias_add", {"x": (3, 5), "bias": (5,)}),
    ("bias_add", {"x": (2, 3, 4), "bias": (3,), "axis": 1}),
    ("bias_add", {"x": (4,), "bias": (4,)}),
]
HELPER_CASES = [
    ("softmax_backward", {"y": (3, 5), "dy": (3, 5), "scale": 0.5}),
    ("log_softmax_backward", {"y": (3, 5), "dy": (3, 5), "axis": 0}),
    ("softmax_lse", {"x": (3, 5), "axis": 0}),
    ("causal_softmax_lse", {"x": (3, 5), "align": "top_left", **EVERYTHING}),
]


@pytest.mark.parametrize(("name", "keywords"), CASES)
def test_an_op_is_its_kernel(on, name, keywords):
    arguments = on.arguments(keywords) | {"device": on.device}
    y = getattr(ops, name)(**arguments)
    with torch.no_grad():
        assert torch.equal(y, ptxrt.kernel(name)(**arguments))


@pytest.mark.parametrize(("name", "keywords"), CASES + HELPER_CASES)
def test_gradcheck(on, name, keywords):
    arguments = on.arguments(keywords) | {"run_on": on.device}
    names = [word for word, value in keywords.items() if isinstance(value, tuple)]

    def function(*tensors):
        y = getattr(torch.ops.ptxrt, name)(**arguments | dict(zip(names, tensors, strict=True)))
        return y.nan_to_num(nan=math.nan, neginf=0)  # -inf has no finite differences

    tensors = [arguments[word] for word in names]
    assert torch.autograd.gradcheck(function, tensors)
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.parametrize(("name", "keywords"), CASES + HELPER_CASES)
def test_opcheck(on, name, keywords):
    op = getattr(torch.ops.ptxrt, name).default
    given = on.arguments(keywords) | {"run_on": on.device}
    values = tuple(given.get(a.name, a.default_value) for a in op._schema.arguments)
    assert set(torch.library.opcheck(op, values).values()) == {"SUCCESS"}


def masked_references(on):
    above = torch.full((4, 4), -math.inf, device=on.memory).triu(1)
    return {
        "softmax": lambda x, mask: (x + mask).softmax(-1),
        "log_softmax": lambda x, mask: (x + mask).log_softmax(-1),
        "causal_softmax": lambda x, mask: (x + mask + above).softmax(-1),
    }


FAMILY = pytest.mark.parametrize("name", ["softmax", "log_softmax", "causal_softmax"])


@FAMILY
def test_grad_and_vmap(on, name):
    x, mask = on.random(3, 4, 4), on.random(3, 4)

    def results(function):
        gradient = torch.func.grad(lambda *t: function(*t).sin().sum(), (0, 1))
        batched = torch.vmap(gradient)(x, mask), torch.vmap(gradient, (0, None))(x, mask[0])
        return gradient(x, mask[0]), *batched

    ours = results(lambda x, mask: getattr(ops, name)(x, mask=mask, device=on.device))
    torch.testing.assert_close(ours, results(masked_references(on)[name]))


@FAMILY
@pytest.mark.parametrize("mask_dtype", [torch.float16, torch.float32])
def test_autocast_keeps_the_dtypes(on, name, mask_dtype):
    x = on.random(4, 4, dtype=torch.bfloat16, grad=True)
    mask = on.random(4, dtype=mask_dtype, grad=True)
    with torch.autocast(on.memory, torch.bfloat16):
        y = getattr(ops, name)(x, mask=mask, device=on.device)
    right = masked_references(on)[name](x.float(), mask).bfloat16()
    found = [(r, *torch.autograd.grad(r[:, 0].sum(), (x, mask))) for r in (y, right)]
    torch.testing.assert_close(*found, rtol=0.02, atol=0.02)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="PyTorch loops over the batch by itself")
def test_vmap_lines_no_operand_up_with_the_batch(on):
    x, table = on.random(2, 4), on.random(2, 2)
    positions = torch.tensor([0, 1], device=on.memory)
    for word, function in {
        "mask": lambda row: ops.softmax(row, mask=x, device=on.device),
        "cos": lambda row: ops.rope(row, table, table, device=on.device),
        "positions": lambda row: ops.rope(row, table, table, positions=positions, device=on.device),
    }.items():
        with pytest.raises(ptxrt.InvalidError, match=word):
            torch.vmap(function)(x)


@pytest.mark.parametrize("grad", [False, True])
def test_a_device_of_pytorch_is_read_as_its_name(grad):
    x = torch.zeros(3, requires_grad=grad)
    with pytest.raises(ptxrt.Error, match="'meta'"):
        ops.softmax(x, device=torch.device("meta"))


def test_hidden_columns_get_no_gradient(on):
    hidden = torch.ones(4, 4, dtype=torch.bool, device=on.memory).triu(1)
    x = on.random(4, 4).masked_fill(hidden, math.nan).requires_grad_()
    ops.causal_softmax(x, softcap=2.0, device=on.device).backward(on.random(4, 4))
    assert x.grad.isfinite().all()
    assert not x.grad[hidden].any()


def test_compiles_whole_with_changing_shapes(on):
    def attend(scores, bias):
        return ops.causal_softmax(
            ops.bias_add(scores * 2, bias, device=on.device), device=on.device
        )

    compiled = torch.compile(attend, fullgraph=True, dynamic=True, backend=on.backend)
    for size in (4, 7):
        inputs = on.random(2, size, size, grad=True), on.random(size, grad=True)
        above = torch.full((size, size), -math.inf, device=on.memory).triu(1)
        y, right = compiled(*inputs), (inputs[0] * 2 + inputs[1] + above).softmax(-1)
        torch.testing.assert_close(y, right)
        dy = on.random(2, size, size)
        torch.testing.assert_close(*(torch.autograd.grad(r, inputs, dy) for r in (y, right)))
