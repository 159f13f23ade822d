"""Train a small MMDetection model on generated scenes, and score ids from its boxes beside the true ones.

python -m benchmarks.detector SCENES MODEL.pth      on a stack with compiled mmcv
"""

import argparse
from pathlib import Path

import torch
from mmengine import Config
from mmengine.runner import Runner

from mmmcia.cli import main as mmmcia
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.models.build import build_part
from mmmcia.models.weights import load_pretrained
from mmmcia.utils.files import write_json

CONFIG = Path(__file__).parent.parent / "examples" / "small_detector.py"


def train_detector(root: Path, folder: Path, steps: int, pretrained: str | None = None) -> Path:
    views = [view for scene in read_messytable(root / "labels" / "train.json") for view in scene.views]
    images = [
        {"id": number, "file_name": str(view.image), "width": view.size[0], "height": view.size[1]}
        for number, view in enumerate(views)
    ]
    boxes = [
        (n, [x1, y1, x2 - x1 + 1, y2 - y1 + 1])
        for n, v in enumerate(views)
        for x1, y1, x2, y2 in v.boxes.tolist()
    ]
    annotations = [
        {"id": number, "image_id": image, "category_id": 1, "bbox": box, "area": box[2] * box[3]}
        for number, (image, box) in enumerate(boxes)
    ]
    categories = [{"id": 1, "name": "object"}]
    write_json(
        folder / "train.json", {"images": images, "annotations": annotations, "categories": categories}
    )

    config = Config.fromfile(CONFIG)
    config.work_dir, config.train_cfg.max_iters = str(folder), steps
    config.train_dataloader.dataset.ann_file = str(folder / "train.json")
    if pretrained:
        resnet = build_part({"type": "mmpretrain.ResNet", "depth": 18})
        load_pretrained(resnet, pretrained)
        torch.save(resnet.state_dict(), folder / "resnet.pth")
        config.model.backbone.init_cfg = {"type": "Pretrained", "checkpoint": str(folder / "resnet.pth")}
    Runner.from_cfg(config).train()
    return folder / f"iter_{steps}.pth"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("model")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/detector"))
    args = parser.parse_args()
    checkpoint = train_detector(args.scenes, args.work_dir, args.steps, "timm/resnet18.tv_in1k")
    common = ["associate", str(args.scenes / "labels" / "test.json"), "--model", args.model, "--uncalibrated"]
    mmmcia([*common, "--out", str(args.work_dir / "true.csv")])
    mmmcia(
        [*common, "--out", str(args.work_dir / "detected.csv"), "--detector", str(CONFIG), str(checkpoint)]
    )


if __name__ == "__main__":
    main()
