"""What runs the network: PyTorch, or OpenVINO on the network's ONNX form."""

import inspect
import io
import math
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from mmmcia.models import Encoder
from mmmcia.models.encoder import in_batches
from mmmcia.models.inference import PatchNetwork
from mmmcia.models.precision import uses_bf16
from mmmcia.utils.errors import InputError, import_extra

NETWORK_INPUTS = ("patches", "cameras", "clipped_boxes", "image_sizes")
_OPENVINO_PIXELS = 256 * 256  # at least, in one request
Runtime = Callable[..., torch.Tensor]  # `PatchNetwork.forward`, on any number of patches


def _torch(encoder: Encoder, size: tuple[int, int], device: torch.device, precision: str) -> Runtime:
    encoder.precision = precision
    network = PatchNetwork(encoder).to(device)
    if uses_bf16(precision, device):
        network.store_bf16()

    @torch.inference_mode()
    def run(*inputs: torch.Tensor) -> torch.Tensor:
        return in_batches(network, inputs, encoder.head.out_channels, device)

    return run


def _openvino(encoder: Encoder, size: tuple[int, int], device: torch.device, precision: str) -> Runtime:
    if device.type != "cpu":
        raise InputError("the openvino runtime is for CPUs; on a GPU, use torch")
    # Importing OpenVINO reports the import over the network, unless its telemetry cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    core = import_extra("openvino", "openvino").Core()
    settings = {"INFERENCE_PRECISION_HINT": "bf16" if uses_bf16(precision, device) else "f32"}
    settings |= dict.fromkeys(("INFERENCE_NUM_THREADS", "NUM_STREAMS"), str(torch.get_num_threads()))
    # One size of batch, the last one padded: OpenVINO fuses the steps between products only for fixed shapes.
    network, batch = core.read_model(traced(encoder, size)), math.ceil(_OPENVINO_PIXELS / math.prod(size))
    shapes = [(batch, *port.partial_shape.get_min_shape()[1:]) for port in network.inputs]
    network.reshape(dict(enumerate(map(list, shapes))))
    compiled = core.compile_model(network, "CPU", settings)
    used = [NETWORK_INPUTS.index(port.get_any_name()) for port in compiled.inputs]

    own = threading.local()  # a request serves one caller at a time

    def infer(*inputs: torch.Tensor) -> torch.Tensor:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        padded = [np.resize(inputs[index].numpy(), shape) for index, shape in zip(used, shapes, strict=True)]
        return torch.from_numpy(own.request.infer(padded)[0][: len(inputs[0])])

    pool = ThreadPoolExecutor(torch.get_num_threads())  # a request runs on one core
    width = encoder.head.out_channels

    def run(*inputs: torch.Tensor) -> torch.Tensor:
        if not len(inputs[0]):
            return torch.empty(0, width)
        return torch.cat(list(pool.map(infer, *(column.split(batch) for column in inputs))))

    return run


def runtime_named(name: str) -> Callable[[Encoder, tuple[int, int], torch.device, str], Runtime]:
    runtimes = {"torch": _torch, "openvino": _openvino}
    if name not in runtimes:
        raise InputError(f"unknown runtime {name!r}; choose from {', '.join(runtimes)}")
    return runtimes[name]


def traced(encoder: Encoder, size: tuple[int, int]) -> bytes:
    """The fp32 `PatchNetwork` as ONNX, for any number of patches. Inputs that it ignores are left out."""
    import_extra("onnx", "export")
    example = torch.zeros(2, *size, 3).byte(), torch.zeros(2).long(), torch.zeros(2, 4), torch.ones(2, 2)
    # The tracing exporter is the one that every supported PyTorch has.
    older = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of sizes that the trace fixes: all but the batch's are fixed
        torch.onnx.export(
            PatchNetwork(encoder),
            example,
            file,  # type: ignore[arg-type]
            input_names=list(NETWORK_INPUTS),
            output_names=["embeddings"],
            dynamic_axes={name: {0: "n"} for name in (*NETWORK_INPUTS, "embeddings")},
            opset_version=17,
            **older,  # type: ignore[arg-type]
        )
    return file.getvalue()
