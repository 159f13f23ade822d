"""The authors' released ViT-P3DE* and HRCN checkpoints, as ours."""

import re

import torch
from mmengine.config import Config

from mmmcia.config.filling import fill_from_top_level
from mmmcia.config.loading import load_config
from mmmcia.models.build import build_part
from mmmcia.models.checkpoint import write_checkpoint
from mmmcia.models.necks.tokens import MESSYTABLE_CAMERAS
from mmmcia.models.tensor_files import read_tensors
from mmmcia.models.timm_names import TIMM_VIT_NAMES, Weights, renamed
from mmmcia.models.weights import load_whole
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.stack import SHIPPED_CONFIGS

_VIT = "features_net.features."
_VIT_SIZES = {192: "deit-tiny", 384: "deit-small", 768: "deit-base"}
_HRCN_NAMES = (
    (r"^heads\.align_multilevel_layers\.(\d\.\d)", r"neck.nodes.\1.project"),
    (r"^heads\.multilevel_bns\.(\d\.\d)", r"neck.nodes.\1.norm"),
    (r"^heads\.align_lower_layers", "neck.carries"),
    (r"^heads\.align_part_layers\.(\d)", r"head.regions.\1.project"),
    (r"^heads\.part_bns\.(\d)", r"head.regions.\1.norm"),
    (r"^heads\.gcn_(weight|bias)_(\d)\.(\d)", lambda m: f"neck.graphs.{m[3]}.steps.{int(m[2]) - 1}.0.{m[1]}"),
    (r"^heads\.gcn_bn_(\d)\.(\d)", lambda m: f"neck.graphs.{m[2]}.steps.{int(m[1]) - 1}.2"),
    (r"^neck\.graphs\.3", "head.graph"),
    (r"^heads\.feat_layers", "head.outputs"),
    (r"^heads\.last_bn", "head.bn_neck"),
    (r"^heads\.global_classifier", "head.classifier"),
    (r"^pixel_", "data_preprocessor."),
)


def convert_released(released: PathLike, out: PathLike) -> str:
    """Write a checkpoint that gives the released model's embeddings, and return the model's name."""
    content = read_tensors(released)
    weights = renamed(content.get("model", content), [(r"^module\.", "")])
    try:
        if "features_net.z_cam_token" in weights:
            name, (config, weights) = "ViT-P3DE*", _vit_p3de(weights)
        elif "heads.gcn_weight_1.0" in weights:
            name, (config, weights) = "HRCN", _hrcn(weights)
        else:
            raise InputError(f"{released}: neither a released ViT-P3DE* nor a released HRCN checkpoint")
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{released}: a weight is missing or misshapen: {error}") from error
    fill_from_top_level(config)
    encoder = build_part(config.model)
    load_whole(encoder, weights, released)
    write_checkpoint(out, encoder.state_dict(), config.model, config.patch, meta={"converted": name})
    return name


def _vit_p3de(released: Weights) -> tuple[Config, Weights]:
    backbone = {key.removeprefix(_VIT): value for key, value in released.items() if key.startswith(_VIT)}
    weights = {
        f"backbone.{k}": v for k, v in renamed(backbone, TIMM_VIT_NAMES).items() if not k.startswith("head")
    }
    width = backbone["cls_token"].shape[2]
    for axis in "xyz":
        weights[f"neck.{axis}_table"] = released[f"features_net.{axis}_cam_token"].reshape(9, -1, width)
    # The release reads BGR in 0..1. Reversing the first layer's channels lets it read our RGB.
    first = "backbone.patch_embed.projection.weight"
    weights[first] = weights[first].flip(1)
    weights["data_preprocessor.mean"] = torch.zeros(3)
    weights["data_preprocessor.std"] = torch.full((3,), 255.0)

    config = load_config(SHIPPED_CONFIGS / "vit_p3de_messytable.py")
    config.model.backbone.arch, config.model.head.in_channels = _VIT_SIZES[width], width
    config.model.neck.update(embed_dims=width, cameras=MESSYTABLE_CAMERAS)
    if "dist_token" in backbone:
        config.model.backbone.type = "mmpretrain.DistilledVisionTransformer"
    return config, weights


def _hrcn(released: Weights) -> tuple[Config, Weights]:
    weights = {}
    for key, value in released.items():
        if key.startswith("pixel_"):
            value = value.flatten()
        elif re.match(r"heads\.gcn_weight", key):
            value = value.T  # nodes multiply it from the left
        elif key.startswith("heads.") and value.ndim == 4:
            value = value.flatten(1)  # a 1×1 convolution
        weights[key] = value
    config = load_config(SHIPPED_CONFIGS / "hrcn_veri776.py")
    config.model.head.num_classes = len(released["heads.global_classifier.weight"])
    return config, renamed(weights, _HRCN_NAMES)
