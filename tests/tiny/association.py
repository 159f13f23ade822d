# The paper's recipe on a ViT that trains in a second.
_base_ = "mmmcia::vit_p3de_messytable.py"

patch = dict(size=16)
model = dict(
    pretrained=None,
    backbone=dict(
        arch=dict(_delete_=True, embed_dims=32, num_layers=2, num_heads=2, feedforward_channels=64),
        patch_size=8,
    ),
    neck=dict(embed_dims=32),
    head=dict(in_channels=32),
)
train_cfg = dict(max_iters=6)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
device = "cpu"  # where runs repeat exactly; test_gpu.py overrides it
log_level = "WARNING"
