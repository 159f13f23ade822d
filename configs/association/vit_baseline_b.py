# The ViT baseline on ViT-B.
_base_ = "vit_baseline_t.py"

model = dict(
    pretrained="timm/deit_base_patch16_224.fb_in1k",
    backbone=dict(arch="deit-base"),
    head=dict(in_channels=768),
)
