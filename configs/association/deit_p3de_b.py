# ViT-P3DE* on the distilled DeiT-B.
_base_ = "vit_p3de_b.py"

model = dict(
    pretrained="timm/deit_base_distilled_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.DistilledVisionTransformer"),
)
