# ViT-P3DE* on ViT-B.
_base_ = "../vit_p3de_messytable.py"

model = dict(
    pretrained="timm/deit_base_patch16_224.fb_in1k",
    backbone=dict(arch="deit-base"),
    neck=dict(embed_dims=768),
    head=dict(in_channels=768),
)
