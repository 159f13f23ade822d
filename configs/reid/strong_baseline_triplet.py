# Table 4, S-Baseline + triplet loss (Luo et al., 2019): ResNet-50, a BN neck, and the feature after it.
_base_ = "baseline.py"

model = dict(
    backbone=dict(_delete_=True, type="mmpretrain.ResNet", depth=50, strides=(1, 2, 2, 1)),
    head=dict(after_neck=True, loss_metric=dict(soft_margin=False, margin=0.3)),
)

train_dataloader = dict(sampler=dict(identities=16))
train_cfg = dict(max_epochs=120)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="Adam", lr=3.5e-4, weight_decay=5e-4, fused="auto"))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, end=10),
    dict(type="MultiStepLR", milestones=[40, 70]),
]
custom_hooks = []
