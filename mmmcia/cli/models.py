"""``mmmcia export``, ``convert`` and ``explain``."""

from argparse import Namespace

import numpy as np

from mmmcia.apis import convert_released, explain_pair, export_onnx, load_model
from mmmcia.datasets.patches import whole_view
from mmmcia.structures import View
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import IMAGE_SUFFIXES, image_size, write_image

_PICTURE_HEIGHT = 512  # small patches are enlarged towards it


def export(args: Namespace) -> None:
    gap = export_onnx(load_model(args.model, device="cpu"), args.out)
    print(f"{args.out}: differs from PyTorch by {gap:.2%} of the distance between crops")


def convert(args: Namespace) -> None:
    print(f"{args.out}: {convert_released(args.released, args.out)}")


def explain(args: Namespace) -> None:
    if args.out.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{args.out}: name a picture, such as pair.png")
    views = list(map(whole_view, args.pair, args.cameras))
    if args.boxes:
        boxes = np.reshape(args.boxes, (2, 1, 4))
        views = list(map(View, args.cameras, boxes, args.pair, map(image_size, args.pair)))
        for view in views:
            for _, cause in view.problems():
                raise InputError(f"{view.image}: {cause}")
    picture = explain_pair(load_model(args.model, device="cpu"), *views)
    zoom = max(1, _PICTURE_HEIGHT // len(picture))
    write_image(args.out, picture.repeat(zoom, 0).repeat(zoom, 1))
    print(args.out)
