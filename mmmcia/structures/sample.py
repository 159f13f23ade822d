"""What travels with crops through the model: our groups, or the fields of an ordinary sample."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.structures import BaseDataElement

from mmmcia.utils.errors import InputError
from mmmcia.utils.transfer import to_device

# The names under which a pipeline's results or an ordinary sample may hold each field.
FIELDS = {
    "camera": ("camera", "camera_id", "cam_id", "camid"),
    "is_query": ("is_query", "query"),
    "scene": ("scene", "scene_id"),
    "box": ("box", "bbox", "gt_bboxes"),
    "ori_shape": ("ori_shape",),
    "identity": ("identity", "gt_label"),
}


class Place(NamedTuple):
    """Where each of n crops was cut."""

    camera: torch.Tensor  # (n,) int64: the place in the model's list of cameras, or −1 for another camera
    box: torch.Tensor  # (n, 4) float32 x1, y1, x2, y2, clipped to the image, before any zoom-out
    image_size: torch.Tensor  # (n, 2) float32 width and height


class CropSample(BaseDataElement):
    """A group of n crops: a training step, a scene, or a run of gallery images.

    One sample for a group costs far less than one a crop. An ordinary sample, such as MMPretrain's
    ``DataSample``, serves as a group of one.
    """

    camera: np.ndarray  # (n,) str
    box: np.ndarray  # (n, 4), as in `Place`
    image_size: np.ndarray  # (n, 2)
    gt_label: torch.Tensor  # (n,) int64; equal for crops of one object; −1 for padding
    pairing: dict[str, torch.Tensor]  # in training, the sampler's `triplets` or `views`
    regular: bool  # in training, as in `Step`
    augmentation: list[tuple[Any, np.ndarray]]  # functions of the patches, with each one's (n, numbers) draws
    pred_feature: torch.Tensor  # (n, D), set by the head


def field(sample: Any, name: str) -> Any:
    """One of `FIELDS` of an ordinary sample or its dictionary, or None."""
    return next((value for key in FIELDS[name] if (value := sample.get(key)) is not None), None)


def required(sample: Any, name: str, user: str) -> Any:
    if (value := field(sample, name)) is None:
        raise InputError(
            f"{user} needs each sample's {' or '.join(FIELDS[name])}: the data set must give it, "
            "and PackInputs list it in meta_keys"
        )
    return value


def as_text(value: Any) -> str:
    """A camera's, scene's or identity's name, from text, a number or a tensor; "" from None."""
    return "" if value is None else ",".join(map(str, np.ravel(_on_cpu(value)).tolist()))


def one_box(value: Any) -> np.ndarray:
    """(4,) float64 corners, from a list, an array, a tensor or MMDetection's boxes."""
    box = np.asarray(_on_cpu(getattr(value, "tensor", value)), np.float64)
    if box.size != 4:
        raise InputError(f"a sample must have one box of x1, y1, x2, y2, and this has shape {box.shape}")
    return box.reshape(4)


def _on_cpu(value: Any) -> Any:
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else value


def cameras_of(samples: Sequence[Any]) -> list[str]:
    """The name of each crop's camera."""
    if samples and isinstance(samples[0], CropSample):
        return [name for sample in samples for name in sample.camera.tolist()]
    return [as_text(required(sample, "camera", "the neck")) for sample in samples]


def place_of(
    samples: Sequence[Any], cameras: Sequence[str], device: torch.device, with_boxes: bool = True
) -> Place:
    """Gather the samples' places, numbering cameras as ``cameras`` lists them.

    Args:
        with_boxes: False spares ordinary samples a box and a size, which are then ones.
    """
    number = {name: index for index, name in enumerate(cameras)}
    seen = [number.get(name, -1) for name in cameras_of(samples)]
    if isinstance(samples[0], CropSample):
        box, size = (np.concatenate([s.get(name) for s in samples]) for name in ("box", "image_size"))
    elif with_boxes:
        size = np.array([required(sample, "ori_shape", "the neck")[1::-1] for sample in samples])
        box = np.array([one_box(required(sample, "box", "the neck")) for sample in samples])
        box = box.clip(0, np.hstack([size, size]) - 1)
    else:
        box, size = np.ones((len(samples), 4)), np.ones((len(samples), 2))
    columns = np.array(seen, np.int64), box.astype(np.float32), size.astype(np.float32)
    return Place(*(to_device(column, device) for column in columns))


def packed_samples(item: Mapping[str, Any]) -> list[Any]:
    """The sample that a pipeline packed, or one for each copy that ``TestTimeAug`` made."""
    samples = item.get("data_samples", [])
    return samples if isinstance(samples, list) else [samples]
