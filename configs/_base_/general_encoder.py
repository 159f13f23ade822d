# What `associate`, `embed`, `index` and `search` use without `--model`: DeiT-small, as ImageNet left it.
patch = dict(type="mmmcia.JointPatchGeneration", size=224, zoom_out=1)
model = dict(
    type="mmmcia.Encoder",
    pretrained="timm/deit_small_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.VisionTransformer", arch="deit-small", img_size=224),
    neck=dict(type="mmmcia.ClassTokenNeck"),
    head=dict(type="mmmcia.EmbeddingHead", in_channels=384, normalise=True),
)
