# Our own recipe for re-identification: DINOv2-small (Oquab et al., 2023; Apache-2.0), fine-tuned briefly.
_base_ = ["_base_/datasets/crops.py", "_base_/runtime.py"]

# The patch has the shape of the median training crop, in about 256 of the ViT's 14-pixel cells.
patch = dict(size=None)
patch_cells = dict(count=256, side=14)
model = dict(
    type="mmmcia.Encoder",
    pretrained="timm/vit_small_patch14_dinov2.lvd142m",
    backbone=dict(
        type="mmpretrain.VisionTransformer",
        arch="dinov2-small",
        img_size=None,
        patch_size=14,
        layer_scale_init_value=1e-5,
    ),
    neck=dict(type="mmmcia.ClassTokenNeck"),
    head=dict(
        type="mmmcia.EmbeddingHead",
        in_channels=384,
        num_classes=None,
        after_neck=True,
        loss_id=dict(type="mmmcia.IDLoss", smoothing=0.1),
        loss_metric=dict(type="mmmcia.ContrastiveLoss", temperature=0.05),
    ),
)

train_dataloader = dict(
    dataset=dict(
        augment=[
            dict(type="mmmcia.BatchGamma"),
            dict(type="mmmcia.BatchBlur"),
            dict(type="mmmcia.BatchFlip"),
            dict(type="mmmcia.BatchColorJitter", brightness=0.3, contrast=0.3, saturation=0.3, tint=0.1),
            dict(type="mmmcia.BatchAffine"),
            dict(type="mmmcia.RandomErasing", area=(0.02, 0.2)),
        ]
    ),
    sampler=dict(identities=32, instances=4, fit_groups=True),
)
train_cfg = dict(type="mmmcia.TrainLoop", max_epochs=30, val_interval=10)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.05, fused="auto"),
    constructor="mmmcia.LayerDecayConstructor",
    paramwise_cfg=dict(layer_decay_rate=0.8, head_lr_mult=10),
)
param_scheduler = dict(type="mmmcia.FlatCosineLR", by_epoch=False, warmup=0.08, flat=0.08)
