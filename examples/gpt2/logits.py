"""Saves GPT-2's logits for a prompt as .npy, and has `ptxrt run softmax` make them probabilities.

Exit status 1 means that a probability was further from float64's than softmax's documented bound.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

TOLERANCE = 2e-5
# Few rows of this length would be split among all the multiprocessors, and not go to clusters.
PROMPT = (
    "The fastest way to move data through a computer is to read it once, do all the work while it "
    "is close at hand, and write it once. Everything else is"
)


def logits_of(model_name: str, prompt: str) -> Any:
    """One row for each token, as long as the vocabulary."""
    tokens = transformers.AutoTokenizer.from_pretrained(model_name)(prompt, return_tensors="pt")
    model = transformers.GPT2LMHeadModel.from_pretrained(model_name).eval()
    with torch.inference_mode():
        return model(tokens.input_ids).logits[0].numpy()


def ask(arguments: argparse.Namespace, *words: str) -> Any:
    command = [arguments.ptxrt, "--json", "--device", arguments.device, *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}{done.stdout}")
    return json.loads(done.stdout)


def largest_error(probabilities: Any, logits: Any) -> float:
    powers = np.exp(logits.astype("f8") - logits.max(-1, keepdims=True))
    right = powers / powers.sum(-1, keepdims=True)
    # A result under the least normal f32 may be flushed to zero.
    miss = np.maximum(np.abs(probabilities - right) - np.finfo("f4").tiny, 0)
    return float((miss / right).max())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda:0", help="cuda:N (the default) or emulator:sm_90,sms=132")
    add("--model", default="openai-community/gpt2", help="a name or a folder")
    add("--prompt", default=PROMPT)
    add("--ptxrt", default="ptxrt", help="the command (default: that on the PATH)")
    arguments = parser.parse_args()
    if not arguments.prompt:
        parser.error("give a prompt")
    if not shutil.which(arguments.ptxrt):
        parser.error(f"cannot find {arguments.ptxrt}; name the command with --ptxrt")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    ask(arguments, "explain", "softmax", "x=f32:1")  # a bad device fails before the download
    logits = logits_of(arguments.model, arguments.prompt)
    with tempfile.TemporaryDirectory() as folder:
        x, y = Path(folder, "logits.npy"), Path(folder, "probabilities.npy")
        np.save(x, logits)
        plan = ask(arguments, "explain", "softmax", f"x={x}")
        ask(arguments, "run", "softmax", f"x={x}", f"y={y}")
        error = largest_error(np.load(y), logits)
    print(f"logits: f32 {'x'.join(map(str, logits.shape))}, on {arguments.device}")
    print("kernel:", "; ".join(launch["variant"] for launch in plan["launches"]))
    print(f"largest relative error against float64: {error:.1e} (limit {TOLERANCE:.0e})")
    print("PASS" if error <= TOLERANCE else "FAIL")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
