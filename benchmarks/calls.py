"""The calls that a program makes again and again, once its model is loaded."""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.commands import SIZES
from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, fresh, median_of


def calls(inputs: Inputs) -> Figures:
    """Processor milliseconds of one call, with the fast model.

    Small is two views and a gallery of 1,000; large is nine views and 100,000. The job ``tracking-speed``
    times `Tracker.update`, and the other calls are the commands' own.
    """
    checkpoint = inputs.model("fast_messytable")
    return {size: fresh(_calls, inputs, checkpoint, size) for size in SIZES}


def _calls(inputs: Inputs, checkpoint: Path, size: str) -> Figures:
    from mmmcia.apis import associate, index, load_model, search
    from mmmcia.retrieval.gallery import add_to_gallery

    model, gallery, count = load_model(checkpoint), inputs.folder / "calls_gallery", SIZES[size]["entries"]
    shutil.rmtree(gallery, ignore_errors=True)
    embeddings = np.random.default_rng(0).standard_normal((count, model.width), np.float32)
    add_to_gallery(
        gallery, embeddings, list(map(str, range(count))), None, None, model=model.fingerprint, cut=None
    )
    crops = sorted(inputs.crops.parent.rglob("*.jpg"))
    views = inputs.test_scenes(1)[0].views[: 2 if size == "small" else 9]
    images, boxes, cameras = (
        {v.camera: getattr(v, n) for v in views} for n in ("image", "boxes", "calibration")
    )
    jobs = {
        "load_model": lambda: load_model(checkpoint),
        "embed, one crop": lambda: model.embed(crops[:1], ["1"]),
        "search, one crop": lambda: search(model, gallery, crops[:1]),
        "index, one crop": lambda: index(model, gallery, [crops.pop()]),
        "associate": lambda: associate(model, images, boxes),
        "associate, calibrated": lambda: associate(model, images, boxes, calibration=cameras),
        "associate, calibrated, no images": lambda: associate(None, None, boxes, calibration=cameras),
    }
    return {name: 1000 * median_of(job)["cpu_seconds"] for name, job in jobs.items()}
