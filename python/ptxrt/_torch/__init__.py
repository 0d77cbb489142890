"""ptxrt inside PyTorch's dispatcher.

kernel_ops    torch.ops.ptxrt_kernels: each kernel as an op, from its schema, with no gradient
shapes        their results' symbolic shapes
batching      their rule for vmap
storage       the check that PyTorch's own copies lack
plain_calls   a plain function's call as one of those ops
autograd      from a gradient's rule to autograd functions
*_rules       the rules
ops           torch.ops.ptxrt: the ops with gradients, which decompose into the others
"""
