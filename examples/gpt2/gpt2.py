"""Runs GPT-2 with its attention softmax, its bias-GELU and its vocabulary softmax done by ptxrt.

It then checks the result against the unmodified model: both must pick the same greedy tokens, and
every probability of every step must agree within 1e-4. Exit status 1 means that they did not.
"""

import argparse
import collections
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

import ptxrt

TOLERANCE = 1e-4


class Kernels:
    """The three fused steps, on one device, with a count of their calls."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.calls: collections.Counter[str] = collections.Counter()

    def run(self, name: str, *inputs: Tensor, **keywords: Any) -> Tensor:
        self.calls[name] += 1
        return ptxrt.kernel(name)(*inputs, **keywords, device=self.device)

    def attention(
        self, _: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
    ) -> tuple[Tensor, Tensor]:
        scores = query @ key.transpose(-1, -2)
        # The queries are the latest tokens, and the keys include the cached ones.
        weights = self.run(
            "causal_softmax",
            scores,
            out=scores,
            mask=mask,
            scale=options["scaling"],
            align="bottom_right",
        )
        return (weights @ value).transpose(1, 2), weights

    def feed_forward(self, mlp: Any, hidden: Tensor) -> Tensor:
        wide = hidden @ mlp.c_fc.weight
        self.run("bias_add", wide, mlp.c_fc.bias, out=wide, activation="gelu_tanh")
        return mlp.c_proj(wide)

    def vocabulary(self, logits: Tensor) -> Tensor:
        return self.run("softmax", logits)

    def install(self, model: Any) -> None:
        transformers.AttentionInterface.register("ptxrt", self.attention)
        model.set_attn_implementation("ptxrt")
        for block in model.transformer.h:
            # Weights mapped from a .safetensors file may start at any byte; kernels need elements.
            block.mlp.c_fc.bias.data = block.mlp.c_fc.bias.data.clone()
            block.mlp.forward = functools.partial(self.feed_forward, block.mlp)


def generate(
    model: Any, prompt: Tensor, count: int, softmax: Callable[[Tensor], Tensor]
) -> tuple[list[int], Tensor]:
    """Greedy decoding: the tokens, and the distribution that each was picked from."""
    tokens, steps, cache, latest = [], [], transformers.DynamicCache(), prompt
    with torch.inference_mode():
        for _ in range(count):
            steps.append(softmax(model(latest, cache, use_cache=True).logits[:, -1]))
            latest = steps[-1].argmax(-1, keepdim=True)
            tokens.append(int(latest))
    return tokens, torch.cat(steps)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N (the default) or emulator")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
    parser.add_argument("--prompt", default="The fastest way to move data through a computer is")
    parser.add_argument("--tokens", type=int, default=10, help="how many to generate")
    arguments = parser.parse_args()
    if arguments.tokens < 1 or not arguments.prompt:
        parser.error("give a prompt, and ask for at least one token")
    if arguments.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; try --device emulator")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    memory = arguments.device if arguments.device.startswith("cuda") else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = transformers.GPT2LMHeadModel.from_pretrained(arguments.model).to(memory).eval()
    prompt = tokenizer(arguments.prompt, return_tensors="pt").input_ids.to(memory)
    if prompt.shape[1] + arguments.tokens > model.config.n_positions:
        sys.exit(f"the prompt and the new tokens pass the model's {model.config.n_positions}")

    right_tokens, right = generate(model, prompt, arguments.tokens, lambda x: x.softmax(-1))
    kernels = Kernels(arguments.device)
    kernels.install(model)
    tokens, ours = generate(model, prompt, arguments.tokens, kernels.vocabulary)

    difference = float((ours - right).abs().max())
    print(f"unmodified: {arguments.prompt + tokenizer.decode(right_tokens)!r}")
    print(f"ptxrt:      {arguments.prompt + tokenizer.decode(tokens)!r}")
    print(f"calls on {arguments.device}:", ", ".join(f"{n} {k}" for k, n in kernels.calls.items()))
    print(f"largest difference in any probability: {difference:.1e} (limit {TOLERANCE:.0e})")
    agrees = tokens == right_tokens and difference <= TOLERANCE and len(kernels.calls) == 3
    print("PASS" if agrees else "FAIL")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
