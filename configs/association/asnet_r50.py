# ASNet on ResNet-50.
_base_ = "asnet_r18.py"

model = dict(
    pretrained="timm/resnet50.tv_in1k",
    backbone=dict(branch=dict(depth=50)),
    head=dict(in_channels=2 * 2048),
)
