# ViT-P3DE* on ViT-T, as published (Seo et al., IJCAI 2023).
_base_ = ["_base_/datasets/scenes.py", "_base_/runtime.py"]

patch = dict(type="mmmcia.JointPatchGeneration", size=224, zoom_out=2)
model = dict(
    type="mmmcia.Encoder",
    pretrained="timm/deit_tiny_patch16_224.fb_in1k",
    backbone=dict(type="mmpretrain.VisionTransformer", arch="deit-tiny", img_size=None),
    neck=dict(type="mmmcia.P3DENeck", embed_dims=192, cameras=None, grid_ratio=1 / 60, weight=0.1),
    head=dict(
        type="mmmcia.EmbeddingHead",
        in_channels=192,
        loss_metric=dict(type="mmmcia.TripletLoss", margin=0.3),
    ),
)

train_dataloader = dict(
    sampler=dict(type="mmmcia.ViewPairSampler", view_pairs=3, triplets=64)
)  # over all GPUs
train_cfg = dict(type="mmmcia.TrainLoop", max_epochs=7)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4, fused="auto"))
param_scheduler = dict(type="MultiStepLR", milestones=[6, 8], gamma=0.1)
