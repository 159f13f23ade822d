# A one-class MMDetection model small enough to train on a CPU. It reads COCO's train.json beside the images.
default_scope = "mmdet"

model = dict(
    type="GFL",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=16,
    ),
    backbone=dict(
        type="ResNet",
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        frozen_stages=1,
    ),
    neck=dict(type="FPN", in_channels=[128, 256], out_channels=64, num_outs=2),
    bbox_head=dict(
        type="GFLHead",
        num_classes=1,
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        norm_cfg=dict(type="GN", num_groups=8),
        anchor_generator=dict(type="AnchorGenerator", ratios=[1.0], scales=[4], strides=[8, 16]),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        reg_max=8,
    ),
    train_cfg=dict(assigner=dict(type="ATSSAssigner", topk=9), allowed_border=-1, pos_weight=-1),
    test_cfg=dict(
        nms_pre=300, min_bbox_size=0, score_thr=0.0, nms=dict(type="nms", iou_threshold=0.5), max_per_img=80
    ),
)

resize = dict(type="Resize", scale=(384, 216), keep_ratio=True)
train_dataloader = dict(
    batch_size=4,
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(
        type="CocoDataset",
        ann_file="train.json",
        data_prefix=dict(img=""),
        metainfo=dict(classes=("object",)),
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            resize,
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ],
    ),
)
train_cfg = dict(by_epoch=False, max_iters=1000)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
default_hooks = dict(checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=1000))
log_processor = dict(by_epoch=False)
randomness = dict(seed=0)

# Inference reads only this pipeline.
test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="LoadImageFromFile"), resize, dict(type="PackDetInputs")])
)
test_cfg = dict()
test_evaluator = dict()
