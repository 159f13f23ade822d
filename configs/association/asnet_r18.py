# ASNet (Cai et al., 2020): one ResNet-18 for the object and one for its surroundings.
_base_ = "../vit_p3de_messytable.py"

model = dict(
    pretrained="timm/resnet18.tv_in1k",
    backbone=dict(
        _delete_=True, type="mmmcia.SeparatePatches", branch=dict(type="mmpretrain.ResNet", depth=18)
    ),
    neck=None,
    head=dict(in_channels=2 * 512, loss_metric=dict(distance="asnet", margin=3)),
)
val_evaluator = dict(distance="asnet")
test_evaluator = dict(distance="asnet")
