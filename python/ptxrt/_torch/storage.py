"""PyTorch's own copies crash on a tensor whose storage was freed, as FSDP frees parameters'."""

import torch
from torch import Tensor

from .._arrays import check_storage


def checked(word: str, tensor: Tensor) -> Tensor:
    """For a caller's tensor that PyTorch is to read or write before any kernel sees it."""
    if torch.compiler.is_dynamo_compiling() or torch.jit.is_tracing():
        return tensor
    if type(tensor) in (Tensor, torch.nn.Parameter) and torch._C._has_storage(tensor):
        check_storage(word, tensor, needs_address=False)
    return tensor
