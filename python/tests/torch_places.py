"""Where a PyTorch test runs: on the emulator, or on a GPU."""

import torch


class Place:
    def __init__(self, memory):
        self.memory, self.device = memory, "emulator" if memory == "cpu" else None
        self.backend = "aot_eager" if memory == "cpu" else "inductor"
        torch.manual_seed(3)

    def random(self, *shape, dtype=torch.float64, grad=False):
        return torch.randn(shape, dtype=dtype, device=self.memory, requires_grad=grad)

    def arguments(self, keywords):
        """A tuple is the shape of a differentiable tensor, and a list holds lengths or bools."""
        made = dict(keywords)
        for name, value in keywords.items():
            if isinstance(value, tuple):
                made[name] = self.random(*value, grad=True)
            elif isinstance(value, list):
                dtype = torch.bool if name == "mask" else torch.int32
                made[name] = torch.tensor(value, dtype=dtype, device=self.memory)
        return made
