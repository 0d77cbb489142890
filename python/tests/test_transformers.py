"""A switched Hugging Face model against its unmodified twin."""

import copy
import importlib
import runpy
from pathlib import Path

import pytest

import ptxrt

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
switch = importlib.import_module("ptxrt.transformers").switch

TRAIN = runpy.run_path(Path(__file__).parents[2] / "examples/llama/train.py")


def twins(on, kind="llama", head=transformers.AutoModelForCausalLM, **more):
    sizes = TRAIN["SMALL"] | {"head_dim": 16, "initializer_range": 0.2} | more
    right = head.from_config(transformers.AutoConfig.for_model(kind, **sizes)).to(on.memory)
    for name, parameter in right.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    ids = torch.randint(3, 257, (2, 6), device=on.memory)
    return switch(copy.deepcopy(right), device=on.device), right, ids


def learnt(model, ids, **keywords):
    outputs = model(ids, labels=ids, **keywords)
    outputs.loss.backward()
    gradients = {name: p.grad for name, p in model.named_parameters()}
    return outputs.loss, outputs.logits, outputs.hidden_states or (), gradients


def assert_close(ours, right):
    torch.testing.assert_close(ours, right, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["llama", "mistral", "qwen2", "qwen3"])
def test_a_family_learns_the_same(on, kind):
    ours, right, ids = twins(on, kind)
    assert_close(learnt(ours, ids), learnt(right, ids))
    assert ours.state_dict().keys() == right.state_dict().keys()


def test_pytorch_is_left_none_of_the_steps(on):
    ours, right, ids = twins(on)
    steps = {"aten::rsqrt", "aten::silu", "aten::neg", "aten::log_softmax"}
    for model, left in ((right, steps), (ours, set())):
        with torch.profiler.profile(record_shapes=True) as profile:
            model(ids, labels=ids)
        assert {event.name for event in profile.events()} & steps == left
        adds = [e for e in profile.events() if e.name == "aten::add"]
        assert sum(e.input_shapes[0] == [2, 6, 64] for e in adds) == (4 if left else 0)


@pytest.mark.parametrize("keywords", [{"output_hidden_states": True}, {"num_items_in_batch": 7}])
def test_the_callers_options_hold(on, keywords):
    ours, right, ids = twins(on)
    assert_close(learnt(ours, ids, **keywords), learnt(right, ids, **keywords))


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpoints(on, is_reentrant):
    ours, right, ids = twins(on, use_cache=False)
    ours.gradient_checkpointing_enable({"use_reentrant": is_reentrant})
    assert_close(learnt(ours, ids), learnt(right, ids))


def test_generates_from_a_left_padded_batch(on):
    ours, right, ids = twins(on, pad_token_id=0)
    ids[0, :2] = 0
    options = {"attention_mask": (ids != 0).long(), "max_new_tokens": 3, "do_sample": False}
    assert torch.equal(ours.generate(ids, **options), right.generate(ids, **options))


def test_a_copy_has_its_own_weights(on):
    ours, right, ids = twins(on, head=transformers.AutoModel)
    copied = copy.deepcopy(switch(ours, device=on.device))
    torch.nn.init.zeros_(ours.norm.weight)
    assert_close(copied(ids).last_hidden_state, right(ids).last_hidden_state)


@pytest.mark.parametrize(("is_bf16", "is_compiled"), [(False, False), (True, True)])
def test_five_training_steps(on, is_bf16, is_compiled):
    assert TRAIN["check"](on.device or "cuda:0", is_bf16, on.backend if is_compiled else None)


def test_another_model_is_refused(on):
    with pytest.raises(ptxrt.UnsupportedError, match="not Linear"):
        switch(torch.nn.Linear(1, 1))
    with pytest.raises(ptxrt.UnsupportedError, match="not gemma"):
        twins(on, "gemma")
    with pytest.raises(ptxrt.UnsupportedError, match="'hidden_act' is 'relu'"):
        twins(on, hidden_act="relu")
    _, dispatched, _ = twins(on)
    dispatched.model.norm._hf_hook = object()
    with pytest.raises(ptxrt.UnsupportedError, match="'device_map'"):
        switch(dispatched)
