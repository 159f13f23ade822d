# ViT-P3DE* on the distilled DeiT-S.
_base_ = "vit_p3de_s.py"

model = dict(
    pretrained="timm/deit_small_distilled_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.DistilledVisionTransformer"),
)
