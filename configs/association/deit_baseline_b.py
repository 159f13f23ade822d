# The baseline on the distilled DeiT-B: the class and distillation tokens, concatenated.
_base_ = "vit_baseline_b.py"

model = dict(
    pretrained="timm/deit_base_distilled_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.DistilledVisionTransformer"),
    head=dict(in_channels=2 * 768),
)
