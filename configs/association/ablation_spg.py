# Table 3, Base.+SPG: ASNet's separate patches on two ViT-T.
_base_ = "asnet_r18.py"

model = dict(
    pretrained="timm/deit_tiny_patch16_224.fb_in1k",
    backbone=dict(
        branch=dict(_delete_=True, type="mmpretrain.VisionTransformer", arch="deit-tiny", img_size=None)
    ),
    head=dict(in_channels=2 * 192),
)
