# A stock MMPretrain config with HRCN's neck, head, losses and metric. MMPretrain's own train.py runs it.
# data/crops/train and data/crops/val hold one folder of images for each identity.
default_scope = "mmpretrain"
custom_imports = dict(
    imports=["mmmcia.models"]
)  # needed only where transformers 5 breaks MMPretrain's import

data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
model = dict(
    type="ImageClassifier",
    backbone=dict(type="ResNet", depth=18, strides=(1, 2, 2, 1), out_indices=(1, 2, 3)),
    neck=dict(type="mmmcia.GraphRelationNeck", in_channels=(128, 256, 512), widths=(64, 128, 256), blocks=1),
    head=dict(
        type="mmmcia.CenterPoolingHead",
        in_channels=512,
        width=256,
        level_widths=(128, 128),  # the carry, and stage 4's one map
        num_classes=576,
        loss_id=dict(type="mmmcia.IDLoss"),
        loss_metric=dict(type="mmmcia.TripletLoss", soft_margin=True),
    ),
)

pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="mmmcia.JointPatchGeneration", size=64, zoom_out=1),
    dict(type="PackInputs"),
]
train_dataloader = dict(
    batch_size=24,
    num_workers=1,
    dataset=dict(type="CustomDataset", data_root="data/crops/train", pipeline=pipeline),
    sampler=dict(type="DefaultSampler", shuffle=True),
)
val_dataloader = dict(
    batch_size=24,
    num_workers=1,
    dataset=dict(type="CustomDataset", data_root="data/crops/val", pipeline=pipeline),
    sampler=dict(type="DefaultSampler", shuffle=False),
)
val_evaluator = dict(type="mmmcia.CGMMetric")
val_cfg = dict()

train_cfg = dict(by_epoch=True, max_epochs=10)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=3.5e-4))
