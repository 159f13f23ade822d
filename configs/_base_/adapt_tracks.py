# What `mmmcia adapt` runs on videos: the tracks are the identities, and an eighth of the time validates.
_base_ = "adapt_crops.py"

train_dataloader = dict(sampler=dict(steps=(25, 50)))
val_evaluator = dict(type="mmmcia.CGMMetric")
train_cfg = dict(max_epochs=8)
custom_hooks = [dict(type="mmmcia.PseudoLabelHook", interval=2)]
