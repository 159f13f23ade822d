# HRCN on VeRi-776, as the authors' code trains it (Zhao et al., ICCV 2021).
_base_ = ["_base_/datasets/crops.py", "_base_/runtime.py"]

model = dict(
    type="mmmcia.Encoder",
    # The paper starts from IBN-Net's resnet50_ibn_a file, which is on no hub: name it here if you have it.
    # These are plain ResNet-50 weights, whose BNs are shared out between the halves of each IBN.
    pretrained="timm/resnet50.tv_in1k",
    backbone=dict(
        type="mmmcia.ResNetIBN", depth=50, strides=(1, 2, 2, 1), out_indices=(1, 2, 3), last_blocks=3
    ),
    neck=dict(
        type="mmmcia.GraphRelationNeck", in_channels=(512, 1024, 2048), widths=(256, 512, 1024), blocks=3
    ),
    head=dict(
        type="mmmcia.CenterPoolingHead",
        in_channels=2048,
        num_classes=None,
        loss_id=dict(type="mmmcia.IDLoss", smoothing=0.1),
        loss_metric=dict(type="mmmcia.TripletLoss", batch_hard=True, soft_margin=True),
    ),
)

train_cfg = dict(type="mmmcia.TrainLoop", max_epochs=80, val_interval=10)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=1e-2, momentum=0.9, weight_decay=5e-4))
# From 1e-4 up to 1e-2 at epoch 20, flat to epoch 40, then a cosine from 9e-3 down to 7.7e-5.
param_scheduler = dict(
    type="mmmcia.FlatCosineLR",
    by_epoch=False,
    warmup=20 / 80,
    flat=40 / 80,
    start=0.01,
    peak=0.9,
    floor=7.7e-3,
)
custom_hooks = [dict(type="mmmcia.FrozenWarmupHook", until=20 / 80)]
find_unused_parameters = True  # the frozen backbone's
