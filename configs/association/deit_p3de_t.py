# ViT-P3DE* on the distilled DeiT-T.
_base_ = "../vit_p3de_messytable.py"

model = dict(
    pretrained="timm/deit_tiny_distilled_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.DistilledVisionTransformer"),
)
