# ASNet on ResNet-101.
_base_ = "asnet_r18.py"

model = dict(
    pretrained="timm/resnet101.tv_in1k",
    backbone=dict(branch=dict(depth=101)),
    head=dict(in_channels=2 * 2048),
)
