# ViT-P3DE* on ViT-S.
_base_ = "../vit_p3de_messytable.py"

model = dict(
    pretrained="timm/deit_small_patch16_224.fb_in1k",
    backbone=dict(arch="deit-small"),
    neck=dict(embed_dims=384),
    head=dict(in_channels=384),
)
