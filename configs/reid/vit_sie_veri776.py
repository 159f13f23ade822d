# Crossed: ViT-S with a camera embedding, under HRCN's losses and augmentation.
_base_ = "baseline.py"

model = dict(
    pretrained="timm/deit_small_patch16_224.fb_in1k",
    backbone=dict(_delete_=True, type="mmpretrain.VisionTransformer", arch="deit-small", img_size=None),
    neck=dict(_delete_=True, type="mmmcia.SideInformationNeck", embed_dims=384, cameras=None),
    head=dict(in_channels=384),
)
param_scheduler = dict(warmup=5 / 80, flat=5 / 80)
custom_hooks = []  # the camera embedding learns through the backbone
