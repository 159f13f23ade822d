# The ViT baseline on ViT-S.
_base_ = "vit_baseline_t.py"

model = dict(
    pretrained="timm/deit_small_patch16_224.fb_in1k",
    backbone=dict(arch="deit-small"),
    head=dict(in_channels=384),
)
