"""Replaying a network's forward and backward passes as CUDA graphs.

A small network's step is hundreds of kernels that each take less time to run than to launch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.func import functional_call

_MOST_GRAPHS = 32
Tensors = tuple[torch.Tensor, ...]


class _Call(nn.Module):
    def __init__(self, parts: Sequence[nn.Module], function: Callable[..., Tensors]) -> None:
        super().__init__()
        self.parts, self.forward = nn.ModuleList(parts), function


class _Passes:
    """The two graphs for one shape of input, and the tensors that they read and write."""

    def __init__(self, call: _Call, inputs: Tensors, pool: Any) -> None:
        learning = {name: value for name, value in call.named_parameters() if value.requires_grad}
        self.parameters, self.inputs = list(learning.values()), [tensor.clone() for tensor in inputs]
        # Other leaves on the same memory: the real ones may be tied to DDP's hooks and the default stream.
        leaves = {name: value.detach().requires_grad_() for name, value in learning.items()}

        def backward(outputs: Tensors, gradients: Sequence[torch.Tensor]) -> Any:
            pairs = [pair for pair in zip(outputs, gradients, strict=True) if pair[0].requires_grad]
            wanted, given = zip(*pairs, strict=True)
            return torch.autograd.grad(wanted, list(leaves.values()), given, allow_unused=True)

        # A first pass lets the libraries plan. BN's statistics and the generator are put back.
        buffers, side = [buffer.clone() for buffer in call.buffers()], torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([torch.cuda.current_device()]), torch.cuda.stream(side):
            outputs = functional_call(call, leaves, tuple(self.inputs))
            backward(outputs, [torch.zeros_like(output) for output in outputs])
        torch.cuda.current_stream().wait_stream(side)
        for buffer, before in zip(call.buffers(), buffers, strict=True):
            buffer.copy_(before)

        self.output_gradients = [torch.zeros_like(output) for output in outputs]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        del outputs
        # The loader's thread pins memory meanwhile.
        capturing: dict[str, Any] = {"pool": pool, "stream": side, "capture_error_mode": "thread_local"}
        with torch.cuda.graph(self.forward, **capturing):
            outputs = functional_call(call, leaves, tuple(self.inputs))
        with torch.cuda.graph(self.backward, **capturing):
            self.gradients = backward(outputs, self.output_gradients)
        self.outputs = [output.detach() for output in outputs]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: _Passes, *parameters: torch.Tensor) -> Tensors:
        context.passes = passes
        passes.forward.replay()
        return tuple(output.detach() for output in passes.outputs)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        for static, gradient in zip(context.passes.output_gradients, gradients, strict=True):
            static.copy_(gradient)
        context.passes.backward.replay()
        return None, *(
            None if gradient is None else gradient.detach() for gradient in context.passes.gradients
        )


class GraphedFunction:
    """``function``, from tensors that need no gradient to a tuple of tensors, through the ``parts``' weights.

    Each call's backward pass must come before the next call. Copies and pickles hold no graphs.
    """

    def __init__(self) -> None:
        self._passes: dict[Any, _Passes] = {}
        self._pool: Any = None
        self._lent: set[int] = set()  # the addresses of the graphs' gradients

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def __call__(
        self, parts: Sequence[nn.Module], function: Callable[..., Tensors], *inputs: torch.Tensor
    ) -> Tensors:
        first = next(parts[0].parameters())  # it tells when the weights have moved, been frozen or thawed
        key = first.data_ptr(), first.requires_grad, *(p.training for p in parts), *(x.shape for x in inputs)
        if key not in self._passes:
            call = _Call(parts, function)
            if len(self._passes) == _MOST_GRAPHS or not any(p.requires_grad for p in call.parameters()):
                return function(*inputs)
            self._pool = self._pool or torch.cuda.graph_pool_handle()
            self._passes[key] = _Passes(call, inputs, self._pool)
            self._lent |= {g.data_ptr() for g in self._passes[key].gradients if g is not None}
        passes = self._passes[key]
        for (
            parameter
        ) in passes.parameters:  # where gradients accumulate, the last one lies in a graph's memory
            if parameter.grad is not None and parameter.grad.data_ptr() in self._lent:
                parameter.grad = parameter.grad.clone()
        for static, tensor in zip(passes.inputs, inputs, strict=True):
            static.copy_(tensor)
        return _Replay.apply(passes, *passes.parameters)
