# Crossed: HRCN's network under the association recipe. Ids hold within a scene, so there is no classifier.
_base_ = "../vit_p3de_messytable.py"

patch = dict(size=256, zoom_out=1)
model = dict(
    pretrained="timm/resnet50.tv_in1k",
    backbone=dict(
        _delete_=True, type="mmmcia.ResNetIBN", strides=(1, 2, 2, 1), out_indices=(1, 2, 3), last_blocks=3
    ),
    neck=dict(_delete_=True, type="mmmcia.GraphRelationNeck"),
    head=dict(type="mmmcia.CenterPoolingHead", in_channels=2048, bn_neck=False),
)
