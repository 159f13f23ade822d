# What `mmmcia adapt` runs on videos: the tracks are the identities, and an eighth of the time validates.
_base_ = "adapt_crops.py"

# The tracks' sure boxes are seldom hidden, but others are. So occlusion takes the place of erasing.
train_dataloader = dict(
    dataset=dict(augment=[*_base_.train_dataloader.dataset.augment[:-1], dict(type="mmmcia.BatchOcclusion")]),
    sampler=dict(steps=(25, 50)),
)
val_evaluator = dict(type="mmmcia.CGMMetric")
train_cfg = dict(max_epochs=8)
custom_hooks = [dict(type="mmmcia.PseudoLabelHook", interval=2)]
