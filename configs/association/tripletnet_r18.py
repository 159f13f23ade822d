# TripletNet (Cai et al., 2020): a ResNet-18 on the plain crop, with global average pooling.
_base_ = "vit_baseline_t.py"

model = dict(
    pretrained="timm/resnet18.tv_in1k",
    backbone=dict(_delete_=True, type="mmpretrain.ResNet", depth=18),
    neck=None,
    head=dict(in_channels=512),
)
