# TripletNet on ResNet-101.
_base_ = "tripletnet_r18.py"

model = dict(pretrained="timm/resnet101.tv_in1k", backbone=dict(depth=101), head=dict(in_channels=2048))
