# What `associate`, `embed`, `index` and `search` use without `--model`: DINOv2-small, untrained.
patch = dict(type="mmmcia.JointPatchGeneration", size=112, zoom_out=1)
model = dict(
    type="mmmcia.Encoder",
    pretrained="timm/vit_small_patch14_dinov2.lvd142m",
    backbone=dict(
        type="mmpretrain.VisionTransformer",
        arch="dinov2-small",
        img_size=None,
        patch_size=14,
        layer_scale_init_value=1.0,
    ),
    neck=dict(type="mmmcia.ClassTokenNeck"),
    head=dict(type="mmmcia.EmbeddingHead", in_channels=384, normalise=True),
)
