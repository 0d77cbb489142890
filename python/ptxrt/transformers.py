"""Switches a Hugging Face model of the Llama family over to ptxrt.torch."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from . import torch as ops
from ._errors import UnsupportedError

__all__ = ["switch"]

_Model = TypeVar("_Model")
_FAMILIES = {"llama": "Llama", "mistral": "Mistral", "qwen2": "Qwen2", "qwen3": "Qwen3"}


class _Unadded(NamedTuple):
    """A hidden state whose last residual add is left to the norm that reads it."""

    branch: Tensor
    residual: Tensor


class _Angles(NamedTuple):
    """Stands for `cos` on its way through the model's own attention."""

    cos: Tensor
    device: str | None


def _norm(norm: Any, device: str | None, hidden: Tensor | _Unadded, with_sum: bool = False) -> Any:
    x, residual = hidden if isinstance(hidden, _Unadded) else (hidden, None)
    width, eps = x.shape[-1], norm.variance_epsilon
    found = ops.rms_norm(x, width, norm.weight, eps, residual=residual, device=device)
    y, total = (found, x) if residual is None else found
    return (y, total) if with_sum else y


def _feed_forward(mlp: Any, device: str | None, x: Tensor) -> Any:
    return mlp.down_proj(ops.glu(mlp.gate_proj(x), mlp.up_proj(x), device=device))


def _layer(
    layer: Any,
    device: str | None,
    hidden_states: Tensor | _Unadded,
    *,
    position_embeddings: tuple[Tensor, Tensor],
    **others: Any,
) -> Tensor | _Unadded:
    cos, sin = position_embeddings
    x, residual = layer.input_layernorm(hidden_states, with_sum=True)
    angles = _Angles(cos, device), sin
    attended, _ = layer.self_attn(hidden_states=x, position_embeddings=angles, **others)
    x, residual = layer.post_attention_layernorm(_Unadded(attended, residual), with_sum=True)
    branch = layer.mlp(x)

    # The caller's list of states, and a checkpoint, each need one tensor.
    listed = others.get("output_hidden_states", layer.self_attn.config.output_hidden_states)
    is_listed = listed is not None and listed is not False
    if is_listed or (layer.training and layer.gradient_checkpointing):
        return residual + branch
    return _Unadded(branch, residual)


class _Rotation:
    """All models of a family share one function for RoPE. Those not switched get the original."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original

    def __call__(self, q: Tensor, k: Tensor, cos: Any, sin: Any, *more: Any, **named: Any) -> Any:
        if not isinstance(cos, _Angles):
            return self.original(q, k, cos, sin, *more, **named)
        # The tables hold each angle twice. In memory, q and k have tokens outside heads.
        tables = [table[:, :, None, : table.shape[-1] // 2] for table in (cos.cos, sin)]
        turned = [ops.rope(x.transpose(1, 2), *tables, device=cos.device) for x in (q, k)]
        return turned[0].transpose(1, 2), turned[1].transpose(1, 2)


def _loss(
    device: str | None,
    logits: Tensor,
    labels: Tensor,
    num_items_in_batch: Any = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **_: Any,
) -> Tensor:
    if shift_labels is None:
        shift_labels = torch.nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
    loss = ops.cross_entropy(
        logits.flatten(0, -2),
        shift_labels.flatten().to(logits.device),
        ignore_index=ignore_index,
        reduction="mean" if num_items_in_batch is None else "sum",
        device=device,
    )
    if isinstance(num_items_in_batch, Tensor):
        num_items_in_batch = num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch


def switch(model: _Model, *, device: str | None = None) -> _Model:
    """Gives ptxrt the model's norms, residual adds, RoPE, SwiGLU and language-modelling loss.

    The model is changed in place and returned. Its parameters and its state_dict stay as they are.
    """
    config = getattr(model, "config", None)
    kind = getattr(config, "model_type", type(model).__name__)
    if config is None or kind not in _FAMILIES:
        raise UnsupportedError(f"switch() takes {', '.join(_FAMILIES)} models, not {kind}")
    if config.hidden_act not in ("silu", "swish"):
        raise UnsupportedError(f"'hidden_act' is {config.hidden_act!r}, and switch() takes 'silu'")
    source: Any = sys.modules.get(f"transformers.models.{kind}.modeling_{kind}")
    parts: dict[str, Any] = {"RMSNorm": _norm, "MLP": _feed_forward, "DecoderLayer": _layer}
    forwards = {getattr(source, _FAMILIES[kind] + part, None): parts[part] for part in parts}
    modules = list(model.modules())  # type: ignore[attr-defined]
    if not forwards.keys() <= set(map(type, modules)):
        raise UnsupportedError(f"switch() needs the layers of transformers' own {kind} model")
    if any(hasattr(module, "_hf_hook") for module in modules):
        raise UnsupportedError("switch() would drop the hooks that 'device_map' gave this model")

    if not isinstance(source.apply_rotary_pos_emb, _Rotation):
        source.apply_rotary_pos_emb = _Rotation(source.apply_rotary_pos_emb)
    for module in modules:
        if type(module) in forwards:
            module.forward = functools.partial(forwards[type(module)], module, device)
        elif isinstance(module, getattr(source, _FAMILIES[kind] + "ForCausalLM")):
            module.loss_function = functools.partial(_loss, device)
    return model
