# Our own recipe: small patches, whole views in a batch, a loss over all cross-view pairs, and the solver.
# The solver tells identical copies apart, so the encoder needs less context and half of ViT-T's blocks.
_base_ = "vit_p3de_messytable.py"

patch = dict(size=64, zoom_out=1.3)
model = dict(
    backbone=dict(
        arch=dict(_delete_=True, embed_dims=192, num_layers=6, num_heads=3, feedforward_channels=768)
    ),
    head=dict(
        normalise=True, loss_metric=dict(_delete_=True, type="mmmcia.ContrastiveLoss", temperature=0.1)
    ),
)

train_dataloader = dict(sampler=dict(_delete_=True, type="mmmcia.SceneSampler", scenes=1, views=4))
train_cfg = dict(max_epochs=30, val_interval=5)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=6e-4, weight_decay=0.05))
param_scheduler = dict(_delete_=True, type="mmmcia.FlatCosineLR", by_epoch=False, warmup=0.05, flat=0.3)
