"""Tensors whose memory does not hold their values give the right result or an error."""

import importlib
import warnings

import pytest

import ptxrt

torch = pytest.importorskip("torch")
ops = importlib.import_module("ptxrt.torch")
collectives = importlib.import_module("torch.distributed._functional_collectives")
forward_ad = torch.autograd.forward_ad
tree_map_only = torch.utils._pytree.tree_map_only

X = torch.linspace(-2, 3, 24).reshape(4, 6).sin()
EMULATED = {"device": "emulator"}
FUNCTIONS = pytest.mark.parametrize("softmax", [ptxrt.softmax, ops.softmax], ids=["plain", "op"])


class Halved(torch.Tensor):
    """Has memory, which holds half of each value."""

    @staticmethod
    def __new__(cls, values):
        made = torch.Tensor._make_subclass(cls, values / 2)
        made.values = values
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda t: t.values, (args, kwargs or {}))
        return op(*args, **kwargs)


def leaked_from(transform):
    kept = []
    transform(lambda x: kept.append(x) or x.sum())(X.clone())
    return kept[0]


def with_storage_of(count, view=lambda x: x):
    x = view(X.clone())
    x.untyped_storage().resize_(count)
    return x


def functional_view_of_a_changed_base():
    base = torch._to_functional_tensor(torch.zeros(4, 6))
    view = base[1:]
    base.add_(torch._to_functional_tensor(X))
    return view


# Each has its values, or None if it must be refused.
ODD = {
    "no storage": (lambda: collectives.AsyncCollectiveTensor(X.clone()), X),
    "no storage, sliced": (lambda: collectives.AsyncCollectiveTensor(X.clone())[1:], X[1:]),
    "other values": (lambda: Halved(X), X),
    "negated": (lambda: torch.complex(X, -X).conj().imag, X),
    "lazy zeros": (lambda: torch._efficientzerotensor(4, 6), X * 0),
    "lazy zeros, sliced": (lambda: torch._efficientzerotensor(4, 6)[1:], X[1:] * 0),
    "functional": (functional_view_of_a_changed_base, X[1:]),
    "left over from grad": (lambda: leaked_from(torch.func.grad).detach(), X),
    "left over from vmap": (lambda: leaked_from(torch.vmap), None),
    "freed": (lambda: with_storage_of(0), None),
    "freed, sliced": (lambda: with_storage_of(0, lambda x: x[1:]), None),
    "shrunk": (lambda: with_storage_of(X.nbytes - 1), None),
    "sparse": (X.to_sparse, None),
    "compressed": (X.to_sparse_csr, None),
    "blocked": (X.to_mkldnn, None),
    "quantised": (lambda: torch.quantize_per_tensor(X, 0.1, 0, torch.qint8), None),
    "nested": (lambda: torch.nested.nested_tensor([X[0], X[1, :3]]), None),
    "jagged": (lambda: torch.nested.nested_tensor([X, X[:2]], layout=torch.jagged), None),
    "masked": (lambda: torch.masked.masked_tensor(X, X > 0), None),
    "uninitialised": (torch.nn.UninitializedBuffer, None),
}
REFUSALS = (AssertionError, RuntimeError, TypeError, ValueError)  # some are PyTorch's


@pytest.fixture(autouse=True)
def quiet_about_prototypes():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def values_of(tensor):
    is_functional = torch._is_functional_tensor(tensor)
    return torch._from_functional_tensor(tensor) if is_functional else tensor + 0


@FUNCTIONS
@pytest.mark.parametrize(("make", "values"), ODD.values(), ids=ODD)
def test_an_odd_input(softmax, make, values):
    x = make()
    if values is None:
        with pytest.raises(REFUSALS):
            softmax(x, **EMULATED)
        return
    right = values.softmax(-1)
    torch.testing.assert_close(values_of(softmax(x, **EMULATED)), right)
    if not torch._is_functional_tensor(x):  # PyTorch mixes those with no others
        y = softmax(torch.zeros_like(values), mask=x, **EMULATED)
        torch.testing.assert_close(values_of(y), right)


@pytest.mark.parametrize("kind", ["no storage", "negated", "left over from grad"])
def test_an_odd_output_is_filled(kind):
    out = ODD[kind][0]()
    ptxrt.softmax(X, out=out, **EMULATED)
    torch.testing.assert_close(values_of(out), X.softmax(-1))


@pytest.mark.parametrize("kind", ["lazy zeros", "freed", "shrunk", "sparse", "left over from vmap"])
def test_an_odd_output_is_refused(kind):
    out = ODD[kind][0]()
    with pytest.raises(REFUSALS):
        ptxrt.softmax(X, out=out, **EMULATED)


def test_a_freed_parameter_is_refused_before_its_conversion():
    bias = with_storage_of(0, lambda x: torch.nn.Parameter(x[0].half()))
    with pytest.raises(ptxrt.InvalidError, match=r"'bias'.*freed"):
        ops.bias_add(X, bias, **EMULATED)


@pytest.mark.parametrize("word", ["x", "sink", "row_scale", "out", "dy"])
def test_a_tensor_freed_before_the_backward_pass_is_refused(word):
    given = {"x": X, "sink": X[:, :1], "row_scale": X[:, :1]}
    given = {name: tensor.clone().requires_grad_() for name, tensor in given.items()}
    y = ops.softmax(**given, softcap=2.0, **EMULATED)
    dy = X.clone()
    (given | {"out": y, "dy": dy})[word].untyped_storage().resize_(0)
    with pytest.raises(ptxrt.InvalidError, match=f"'{word}'.*freed"):
        y.backward(dy)


def test_a_lazy_copy_is_written_alone():
    original = X.clone()
    ptxrt.softmax(X, out=(copy := original._lazy_clone()), **EMULATED)
    assert torch.equal(original, X)
    torch.testing.assert_close(copy, X.softmax(-1))


@FUNCTIONS
def test_tensors_with_no_values_give_their_like(softmax):
    assert softmax(X.to("meta")[1:]).is_meta
    with torch._subclasses.FakeTensorMode():
        y = softmax(torch.empty(4, 6)[1:])
    assert (type(y), y.shape) == (torch._subclasses.FakeTensor, (3, 6))


def test_a_meta_tensor_among_real_ones_is_refused():
    for word in ("mask", "y", "lse"):
        with pytest.raises(ptxrt.InvalidError, match=f"'{word}' is on .*meta"):
            ptxrt.softmax(X, **{word: X.to("meta")}, **EMULATED)


@FUNCTIONS
def test_forward_mode_raises(softmax):
    x, along = torch.tensor([1.0, 2, 3]), torch.tensor([1.0, 0, 0])
    with pytest.raises(ptxrt.UnsupportedError, match="forward mode"):
        torch.func.jvp(lambda x: softmax(x, **EMULATED), (x,), (along,))
    with pytest.raises(ptxrt.UnsupportedError, match="forward mode"):
        torch.func.jacfwd(lambda mask: softmax(x, mask=mask, **EMULATED))(x)
    with forward_ad.dual_level(), pytest.raises(ptxrt.UnsupportedError, match="forward mode"):
        softmax(forward_ad.make_dual(x, along), **EMULATED)


def test_a_plain_function_gives_no_silent_gradient():
    with pytest.raises(ptxrt.InvalidError, match="requires grad"):
        torch.func.grad(lambda x: ptxrt.softmax(x, **EMULATED)[0, 0])(X)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def jit_trace(function):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    return torch.jit.trace(function, (X,))


make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
TRACERS = {
    "jit": jit_trace,
    "make_fx": lambda f: make_fx(f)(X),
    "make_fx before dispatch": lambda f: make_fx(f, pre_dispatch=True)(X),
    "export": lambda f: torch.export.export(Module(f), (X,)).module(),
    "symbolic_trace": torch.fx.symbolic_trace,
    "functionalize": torch.func.functionalize,
    "vmap": torch.vmap,
}


@FUNCTIONS
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_is_right(softmax, tracer):
    def function(x):
        return softmax(x, scale=2.0, **EMULATED)

    if (tracer, softmax) in [("symbolic_trace", ptxrt.softmax), ("functionalize", ops.softmax)]:
        with pytest.raises(REFUSALS, match=r"Proxy|Functionalize"):
            TRACERS[tracer](function)(X)
    else:
        torch.testing.assert_close(TRACERS[tracer](function)(X + X), (X * 4).softmax(-1))


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "export", "functionalize"])
def test_a_trace_sees_a_write(tracer):
    def function(x):
        y = torch.zeros_like(x)
        ptxrt.softmax(x, out=y[:], **EMULATED)
        return y + 1

    torch.testing.assert_close(TRACERS[tracer](function)(-X), (-X).softmax(-1) + 1)
