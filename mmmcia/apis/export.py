"""ONNX files that go from whole images and boxes to embeddings, so no caller can prepare them wrongly."""

import json
from typing import Any

import cv2
import numpy as np

from mmmcia.apis.model import Model
from mmmcia.apis.runtimes import traced
from mmmcia.datasets.patches import load_patches
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.structures import View
from mmmcia.utils.errors import InputError, import_extra
from mmmcia.utils.files import PathLike, atomic_write

_OPSET = 18  # the first whose Resize antialiases
_TOLERANCE = 0.02

# `JointPatchGeneration.cut`. Like Pillow, it resizes the width and then the height, rounding after each.
# Windows are worked out in doubles and in the same order, or an edge could move by a pixel.
_CUT = """
<ir_version: 8, opset_import: ["" : {opset}]>
cut (uint8[f, h, w, 3] images, int64[n] frames, float[n, 4] boxes)
    => (uint8[n, {height}, {width}, 3] patches, float[n, 4] clipped_boxes, float[n, 2] image_sizes)
<
    int64[2] to_size = {{2, 1}}, int64[2] start = {{0, 1}}, int64[2] end = {{2, 3}}, int64 first = {{0}},
    bool always = {{1}}, float zero = {{0}}, float one = {{1}},
    double growth = {{{growth}}}, double pixel = {{1}}
>
{{
    shape = Shape(images)
    whole_size = Gather(shape, to_size)
    size = CastLike(whole_size, boxes)
    sizes = Concat<axis = 0>(size, size)
    last = Sub(sizes, one)
    inside = Max(boxes, zero)
    clipped_boxes = Min(inside, last)
    precise = CastLike(clipped_boxes, growth)
    low = Gather<axis = 1>(precise, start)
    high = Gather<axis = 1>(precise, end)
    pair_shape = Shape(low)
    image_sizes = Expand(size, pair_shape)
    extent = Sub(high, low)
    margin = Mul(extent, growth)
    before = Sub(low, margin)
    beyond = Add(high, pixel)
    after = Add(beyond, margin)
    corners = Concat<axis = 1>(before, after)
    whole = CastLike(corners, frames)
    windows = Max(whole, first)
    count = Gather(pair_shape, first)
    patches = Loop(count, always) <body = each (int64 i, bool more)
        => (bool still, uint8[{height}, {width}, 3] patch)
    <
        int64[2] start_yx = {{1, 0}}, int64[2] end_yx = {{3, 2}}, int64[3] axes = {{0, 1, 2}},
        int64[1] next = {{1}}, int64[1] width = {{{width}}}, int64[4] final = {{1, 3, {height}, {width}}},
        float white = {{255}}
    >
    {{
        still = Identity(more)
        window = Gather(windows, i)
        number = Gather(frames, i)
        frame = Reshape(number, next)
        next_frame = Add(frame, next)
        from_yx = Gather(window, start_yx)
        to_yx = Gather(window, end_yx)
        starts = Concat<axis = 0>(frame, from_yx)
        ends = Concat<axis = 0>(next_frame, to_yx)
        bytes = Slice(images, starts, ends, axes)
        planes = Transpose<perm = [0, 3, 1, 2]>(bytes)
        pixels = CastLike(planes, one)
        rows = Shape<end = 3>(pixels)
        halfway = Concat<axis = 0>(rows, width)
        narrow = Resize<{filter}>(pixels, , , halfway)
        narrow_whole = Round(narrow)
        narrow_bytes = Clip(narrow_whole, zero, white)
        small = Resize<{filter}>(narrow_bytes, , , final)
        small_whole = Round(small)
        small_bytes = Clip(small_whole, zero, white)
        only = Gather(small_bytes, first)
        interleaved = Transpose<perm = [1, 2, 0]>(only)
        patch = CastLike(interleaved, images)
    }}>
}}
"""


def export_onnx(model: Model, path: PathLike) -> float:
    """Write the model as ONNX, once ONNX Runtime and PyTorch agree on it. Returns their relative gap.

    Inputs are ``images`` (uint8 RGB, (f, H, W, 3)) and, for each of n boxes, ``frames`` (which image),
    ``boxes`` and, if the model tells cameras apart, ``cameras`` (the place in the file's ``cameras``
    metadata, or −1). The output is ``embeddings``, (n, D).
    """
    onnx = import_extra("onnx", "export")
    network = onnx.load_from_string(traced(model.encoder(), model.patch.size))
    network = onnx.version_converter.convert_version(network, _OPSET)
    cut = _cutting_graph(model.patch)
    cut.ir_version = network.ir_version
    links = [(port.name, port.name) for port in network.graph.input if port.name != "cameras"]
    whole = onnx.compose.merge_models(cut, network, links)
    outputs = [port for port in whole.graph.output if port.name == "embeddings"]
    whole.graph.ClearField("output")
    whole.graph.output.extend(outputs)
    properties = {
        "cameras": json.dumps(model.cameras),
        "model": model.fingerprint,
        "cut": json.dumps(model.cut),
    }
    onnx.helper.set_model_props(whole, properties)
    content = whole.SerializeToString()
    gap = _gap(model, content)
    if not gap <= _TOLERANCE:
        raise InputError(f"{path} is not written: ONNX Runtime's embeddings are {gap:.1%} off PyTorch's")
    with atomic_write(path) as file:
        file.write(content)
    return gap


def _cutting_graph(patch: JointPatchGeneration) -> Any:
    mode = patch.interpolation.removeprefix("bi")
    text = _CUT.format(
        opset=_OPSET,
        height=patch.size[0],
        width=patch.size[1],
        growth=float(patch.zoom_out - 1) / 2,
        filter=f'mode = "{mode}", antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1',
    )
    return import_extra("onnx.parser", "export").parse_model(text)


def _gap(model: Model, content: bytes) -> float:
    """The largest distance between the two runtimes' embeddings, over the mean distance between crops.

    Measured against that spread, a graph that calls everything alike cannot pass.
    """
    rng = np.random.default_rng(0)
    images = np.stack(
        [cv2.resize(rng.integers(256, size=(9, 16, 3), dtype=np.uint8), (640, 360)) for _ in "ab"]
    )
    boxes = np.array(
        [[-5, -5, 60, 40], [200, 90, 500, 330], [600, 300, 700, 400], [0, 0, 639, 359], [99, 50, 140, 200]]
    )
    frames = np.array([0, 0, 1, 1, 1])
    cameras = np.array([0, len(model.cameras) - 1, -1, 0, 0])
    names = [*model.cameras, ""]
    views = [View(names[c], box[None], images[f]) for box, f, c in zip(boxes, frames, cameras, strict=True)]
    patches, sample = load_patches(views, model.patch)
    encoder = model.encoder().requires_grad_(False)
    expected = encoder(**encoder.data_preprocessor({"inputs": [patches], "data_samples": [sample]})).numpy()

    session = import_extra("onnxruntime", "export").InferenceSession(
        content, providers=["CPUExecutionProvider"]
    )
    given = {"images": images, "frames": frames, "boxes": boxes.astype(np.float32), "cameras": cameras}
    (found,) = session.run(None, {port.name: given[port.name] for port in session.get_inputs()})
    spread = np.linalg.norm(expected - np.roll(expected, 1, 0), axis=1).mean()
    return float(np.linalg.norm(found - expected, axis=1).max() / spread)
