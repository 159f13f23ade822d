# The plain ResNet-50 beside hrcn_small_table.py, trained the same way.
_base_ = "hrcn_small_table.py"

model = dict(
    backbone=dict(_delete_=True, type="mmpretrain.ResNet", depth=50, strides=(1, 2, 2, 1)),
    neck=None,
    head=dict(type="mmmcia.EmbeddingHead"),
)
