"""Embedding and training, on generated 1920×1080 frames from a seed that nothing was tuned on."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Figures, beside, device, fresh, median_of, peaks, timed
from mmmcia.datasets.generated import generate_crops, generate_scenes
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.table import read_table
from mmmcia.structures import Scene

_SEED = 7
_SIDES = {
    "torch": {},
    "openvino": {"runtime": "openvino"},
    "torch fp32": {"precision": "fp32"},
    "openvino fp32": {"precision": "fp32", "runtime": "openvino"},
}


def _sides() -> dict[str, dict[str, str]]:
    return {name: side for name, side in _SIDES.items() if device() == "cpu" or "runtime" not in side}


def _sized(on_cpu: int, on_gpu: int) -> int:
    return on_cpu if device() == "cpu" else on_gpu


@dataclass(frozen=True)
class Inputs:
    """Files that the jobs share, each made on first use."""

    folder: Path
    fast_model: Path | None = None

    @property
    def scenes(self) -> Path:
        if not (self.folder / "scenes/labels/test.json").exists():
            generate_scenes(self.folder / "scenes", train=12, val=3, test=12, seed=_SEED)
        return self.folder / "scenes"

    @property
    def crops(self) -> Path:
        table = self.folder / f"crops_{device()}/crops.csv"
        if not table.exists():
            generate_crops(table.parent, train=_sized(24, 480), test=16, seed=_SEED)
        return table

    def test_scenes(self, count: int) -> list[Scene]:
        return read_messytable(self.scenes / "labels/test.json")[:count]

    def config(self, name: str) -> Any:
        from mmmcia.engine.run import configure

        of_crops = name.startswith(("hrcn", "reid/"))
        options: dict[str, Any] = {"log_level": "ERROR", "layout": "table" if of_crops else "messytable"}
        if name.startswith("reid/"):
            options["patch.size"] = (256, 128)
        return configure(
            name, options, data_root=self.crops if of_crops else self.scenes, work_dir=self.folder / name
        )

    def model(self, name: str) -> Path:
        """The config's pretrained model: speed does not depend on training, except the solver's."""
        path = self.folder / f"{name}.pth"
        if name == "fast_messytable":
            return self.fast_model or fresh(_train_briefly, self)["path"]
        if not path.exists():
            fresh(_save_pretrained, self, name, path)
        return path


def _save_pretrained(inputs: Inputs, name: str, path: Path) -> Figures:
    from mmmcia.apis.model import untrained
    from mmmcia.config.filling import fill_from_top_level
    from mmmcia.models.checkpoint import write_checkpoint

    fill_from_top_level(config := inputs.config(name))
    write_checkpoint(path, **untrained(config))
    return {}


def _train_briefly(inputs: Inputs) -> Figures:
    from mmmcia.engine import run
    from mmmcia.engine.state import last_checkpoint

    config = inputs.config("fast_messytable")
    if not last_checkpoint(config.work_dir):
        run.train(config)
    return {"path": Path(str(last_checkpoint(config.work_dir)))}


def vit_embeddings(inputs: Inputs) -> Figures:
    """JPEG frames to ViT-P3DE* embeddings, against timm in fp32 with one Pillow resize a crop."""
    model = inputs.model("vit_p3de_messytable")
    sides = {side: fresh(_embed_scenes, inputs, model, options) for side, options in _sides().items()}
    return beside(fresh(_timm_pipeline, inputs, False), **sides)


def _per_scene(figures: Figures, scenes: list[Scene]) -> Figures:
    """Times scaled to a scene of 225 boxes."""
    crops = sum(map(len, scenes))
    rate = crops / figures["seconds"]
    return {"seconds": 225 / rate, "crops_a_second": rate, **peaks(figures)}


def _embed_scenes(inputs: Inputs, checkpoint: Path, options: dict[str, str]) -> Figures:
    from mmmcia.apis import load_model

    model, scenes = load_model(checkpoint, **options), inputs.test_scenes(_sized(3, 12))
    return _per_scene(median_of(lambda: list(model.embed_each(s.views for s in scenes)), 1), scenes)


def _timm_pipeline(inputs: Inputs, matching: bool) -> Figures:
    """The plain form of the paper's pipeline, without P3DE's three tokens, which only favours it."""
    import timm
    import torch
    from PIL import Image
    from scipy.optimize import linear_sum_assignment

    from mmmcia.datasets.transforms import zoomed_windows

    model = timm.create_model("deit_tiny_patch16_224", num_classes=0).eval().to(where := device())
    scenes = inputs.test_scenes(_sized(3, 12))

    @torch.inference_mode()
    def run(scene: Scene) -> None:
        features = []
        for view in scene.views:
            image = Image.open(view.image).convert("RGB")
            windows = zoomed_windows(view.boxes, image.size, 2).tolist()
            patches = np.stack([image.crop(w).resize((224, 224), Image.Resampling.BILINEAR) for w in windows])
            features.append(model(torch.from_numpy(patches).to(where).permute(0, 3, 1, 2) / 255).cpu())
        for index, first in enumerate(features if matching else []):
            for second in features[index + 1 :]:
                linear_sum_assignment(torch.cdist(first, second))

    list(map(run, scenes[: _sized(1, 12)]))  # a GPU prepares anew for each size of batch
    with timed() as figures:
        list(map(run, scenes))
    return _per_scene(figures, scenes)


def frames_to_ids(inputs: Inputs) -> Figures:
    """The fast recipe and the solver without calibration, against the paper's pipeline in fp32."""
    model = inputs.model("fast_messytable")
    sides = {
        runtime: fresh(_associate, inputs, model, runtime) for runtime in _sides() if "fp32" not in runtime
    }
    return beside(fresh(_timm_pipeline, inputs, True), **sides)


def _associate(inputs: Inputs, checkpoint: Path, runtime: str) -> Figures:
    from mmmcia.apis import associate_scenes, load_model
    from mmmcia.association.solver import EstimatedGeometry, solve_scene

    model, scenes = load_model(checkpoint, runtime=runtime), inputs.test_scenes(12)
    whole = median_of(lambda: list(associate_scenes(model, scenes, EstimatedGeometry())))
    embedding = median_of(lambda: list(model.embed_each(s.views for s in scenes)))
    pairs = list(zip(scenes, model.embed_each(s.views for s in scenes), strict=True))
    solving = median_of(
        lambda: [solve_scene(*pair, model.solver_weights, EstimatedGeometry()) for pair in pairs], 1
    )
    stages = {"embedding_alone": embedding, "solving_alone": solving}
    return _per_scene(whole, scenes) | {k: _per_scene(v, scenes)["seconds"] for k, v in stages.items()}


def hrcn_embeddings(inputs: Inputs) -> Figures:
    """Crop files to HRCN embeddings at 256×256, against the same model run eagerly in fp32."""
    model = inputs.model("hrcn_veri776")
    sides = {side: fresh(_embed_crops, inputs, model, options) for side, options in _sides().items()}
    return beside(fresh(_embed_crops, inputs, model, None), **sides)


def _embed_crops(inputs: Inputs, checkpoint: Path, options: dict[str, str] | None) -> Figures:
    import torch

    from mmmcia.apis import load_model
    from mmmcia.datasets.patches import load_patches, views_of

    model = load_model(checkpoint, **options or {})
    crops = read_table(inputs.crops).crops().select(slice(_sized(48, 2048)))
    encoder = None if options is not None else _plain(model.encoder()).to(model.device)

    @torch.inference_mode()
    def eager() -> None:
        for patches in load_patches(views_of(crops), model.patch)[0].split(_sized(16, 256)):
            pixels = encoder.data_preprocessor.normalise(patches.to(model.device)).contiguous()
            encoder.head(encoder.extract_feat(pixels, None)).cpu()

    figures = median_of(eager if encoder else lambda: model.embed(crops.images), 2)
    return figures | {"crops_a_second": len(crops) / figures["seconds"]}


def _plain(encoder: Any) -> Any:
    """In PyTorch's default layout. Callers use its parts, which leave precision and TF32 as they are."""
    import torch

    return encoder.to(memory_format=torch.contiguous_format)


def training_step(inputs: Inputs, name: str) -> Figures:
    """Loading included. The ViT's baseline is timm in fp32 on all 192 crops; the others' is eager fp32.

    On a CPU, HRCN takes 16 crops a step, since the recipe's 48 need over 10 GB in fp32.
    """
    sides = {precision: fresh(_train, inputs, name, precision) for precision in ("auto", "fp32")}
    return beside(fresh(_train_plainly, inputs, name), **sides)


def _runner(inputs: Inputs, name: str, precision: str, steps: int) -> Any:
    from mmmcia.engine.runner import Runner

    config = inputs.config(name)
    config.merge_from_dict(
        {"model.precision": precision, "model.pretrained": None, "train_cfg.max_iters": steps}
    )
    config.default_hooks.checkpoint.update(interval=-1, save_last=False)
    config.update(val_cfg=None, val_dataloader=None, val_evaluator=None, custom_hooks=[])
    if "vit" not in name:
        config.train_dataloader.sampler.identities = _sized(4, config.train_dataloader.sampler.identities)
    return Runner.from_cfg(config)


def _train(inputs: Inputs, name: str, precision: str) -> Figures:
    """As ``mmmcia train`` takes its steps, hooks and all."""
    from mmengine.hooks import Hook

    warm_up, steps = _sized(2, 90), _sized(6 if "vit" in name else 3, 180)  # the ViT's steps differ in size
    clock, figures = ExitStack(), []

    class Clock(Hook):
        def before_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
            if runner.iter == warm_up:
                figures.append(clock.enter_context(timed()))

        def after_train(self, runner: Any) -> None:
            clock.close()

    runner = _runner(inputs, name, precision, warm_up + steps)
    runner.register_hook(Clock())
    runner.train()
    return {"seconds": figures[0]["seconds"] / steps, **peaks(figures[0])}


def _train_plainly(inputs: Inputs, name: str) -> Figures:
    import timm
    import torch

    runner = _runner(inputs, name, "fp32", 1)
    encoder, optimiser = _plain(runner.model), runner.build_optim_wrapper(runner.optim_wrapper)
    plain_vit = timm.create_model("deit_tiny_patch16_224", num_classes=0).to(device())
    adam = torch.optim.Adam(plain_vit.parameters(), 1e-4)

    def step(batch: dict[str, Any]) -> None:
        data = encoder.data_preprocessor(batch)
        pixels, samples = data["inputs"].contiguous(), data["data_samples"]
        if "vit" not in name:
            losses = encoder.head.loss(encoder.extract_feat(pixels, None), samples)
            optimiser.update_params(sum(losses.values()))
            return
        features = plain_vit(pixels[samples[0].pairing["triplets"].T.flatten()]).chunk(3)
        torch.nn.functional.triplet_margin_loss(*features, margin=0.3).backward()
        adam.step()
        adam.zero_grad()

    batches, steps = chain.from_iterable(repeat(runner.train_dataloader)), _sized(3, 40)
    for batch in islice(batches, _sized(2, 10)):
        step(batch)
    with timed() as figures:
        for batch in islice(batches, steps):
            step(batch)
    return {"seconds": figures["seconds"] / steps, **peaks(figures)}


def loader(inputs: Inputs) -> Figures:
    """What one worker delivers, with no model."""
    return {
        name: fresh(_load, inputs, name)
        for name in ("vit_p3de_messytable", "fast_messytable", "hrcn_veri776")
    }


def _load(inputs: Inputs, name: str) -> Figures:
    from mmmcia.config.filling import fill_from_top_level
    from mmmcia.engine.runner import Runner

    config = inputs.config(name)
    config.train_dataloader.update(num_workers=1)
    fill_from_top_level(config)
    batches = Runner.build_dataloader(config.train_dataloader, seed=0)
    next(iter(batches))
    with timed() as figures:
        sizes = [len(batch["inputs"][0]) for _ in range(3) for batch in islice(batches, 20)]
    return {
        "steps_a_second": len(sizes) / figures["seconds"],
        "crops_a_second": sum(sizes) / figures["seconds"],
    }
