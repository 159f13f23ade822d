# Table 1, Baseline: the same backbone, losses and recipe, with global average pooling.
_base_ = "../hrcn_veri776.py"

model = dict(
    backbone=dict(out_indices=(3,), last_blocks=1), neck=None, head=dict(type="mmmcia.EmbeddingHead")
)
