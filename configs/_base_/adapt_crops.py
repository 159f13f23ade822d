# What `mmmcia adapt` runs on crops: before each epoch, it clusters them into identities.
_base_ = "../table_crops.py"

patch_cells = dict(count=50)  # every epoch embeds all the crops anew
model = dict(
    flip=False,
    head=dict(
        after_neck=False,
        normalise=True,
        loss_id=None,
        loss_metric=dict(_delete_=True, type="mmmcia.ContrastiveLoss", temperature=0.1),
    ),
)

_data = dict(type="mmmcia.UnlabelledCrops", data_root=None, patch=None)
train_dataloader = dict(
    # No gamma and no blur: they stand in for cameras that training never sees, and here it sees them all.
    dataset=dict(_delete_=True, **_data, split="train", augment=_base_.train_dataloader.dataset.augment[2:]),
    sampler=dict(_delete_=True, type="mmmcia.PseudoLabelSampler", identities=12, instances=4),
)
val_dataloader = dict(dataset=dict(_delete_=True, **_data, split="val"))
val_evaluator = dict(type="mmmcia.PseudoLabelMetric")
test_dataloader = test_evaluator = test_cfg = None
del _data

train_cfg = dict(max_epochs=12, val_begin=10**6)  # the hook validates
optim_wrapper = dict(optimizer=dict(lr=6e-5))
custom_hooks = [dict(type="mmmcia.PseudoLabelHook", interval=1)]
default_hooks = dict(checkpoint=dict(max_keep_ckpts=1))
