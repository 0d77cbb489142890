"""Trains a small Llama with seeded weights for five steps, with and without ptxrt.

It does so in f32 and under bf16 autocast, eagerly and compiled, on batches of changing shapes. Exit
status 1 means that a loss was too far from that of the unmodified model in eager mode.
"""

import argparse
import sys
from typing import Any

import torch
import transformers
from torch import Tensor

import ptxrt.transformers

SMALL = {
    "vocab_size": 257,
    "hidden_size": 64,
    "intermediate_size": 172,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
SHAPES = ((3, 11), (5, 7), (3, 13), (6, 9), (5, 12))
F32_LIMIT, BF16_SHARE = 1e-4, 0.02


def seeded_model(sizes: dict[str, Any], memory: str) -> Any:
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).to(memory)


def step(model: Any, optimizer: Any, ids: Tensor, is_bf16: bool) -> Any:
    labels = ids.clone()
    labels[0, :3] = -100  # a prompt, which is not learnt
    with torch.autocast(ids.device.type, torch.bfloat16, enabled=is_bf16):
        loss = model(ids, labels=labels, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def losses(model: Any, is_bf16: bool) -> Any:
    """The tokens count upwards, so the loss falls fast, and a wrong gradient shows in it."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    found = []
    for rows, length in SHAPES:
        ids = (torch.arange(rows)[:, None] + torch.arange(length)).to(model.device)
        found.append(float(step(model, optimizer, ids, is_bf16)))
        torch._dynamo.config.error_on_recompile = True
    torch._dynamo.config.error_on_recompile = False
    return torch.tensor(found, dtype=torch.float64)


def check(device: str, is_bf16: bool, backend: str | None) -> bool:
    memory = device if device.startswith("cuda") else "cpu"
    right = losses(seeded_model(SMALL, memory), is_bf16)
    model = ptxrt.transformers.switch(seeded_model(SMALL, memory), device=device)
    if backend:
        torch.compiler.reset()
        model = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    ours = losses(model, is_bf16)

    error = float(((ours - right).abs() / (right if is_bf16 else 1)).max())
    limit = BF16_SHARE if is_bf16 else F32_LIMIT
    print(
        f"{'bf16' if is_bf16 else 'f32':4} {backend or 'eager':9}",
        *(f"{loss:.5f}" for loss in ours),
        f" {'relative ' * is_bf16}error {error:.1e} (limit {limit:.0e})",
        flush=True,
    )
    return error <= limit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N (the default) or emulator")
    parser.add_argument("--backend", default="inductor", help="that of torch.compile")
    arguments = parser.parse_args()
    if arguments.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; try --device emulator")
    backends = None, arguments.backend
    verdicts = [check(arguments.device, bf16, way) for bf16 in (False, True) for way in backends]
    print("PASS" if all(verdicts) else "FAIL")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
