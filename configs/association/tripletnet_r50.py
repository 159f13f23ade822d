# TripletNet on ResNet-50.
_base_ = "tripletnet_r18.py"

model = dict(pretrained="timm/resnet50.tv_in1k", backbone=dict(depth=50), head=dict(in_channels=2048))
