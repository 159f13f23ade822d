# The baseline on the distilled DeiT-S: the class and distillation tokens, concatenated.
_base_ = "vit_baseline_s.py"

model = dict(
    pretrained="timm/deit_small_distilled_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.DistilledVisionTransformer"),
    head=dict(in_channels=2 * 384),
)
