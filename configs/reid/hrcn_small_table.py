# HRCN for a table of a few hundred identities, on a CPU: a smaller input and a short schedule.
_base_ = "../hrcn_veri776.py"

data_root = None
layout = "table"
patch = dict(size=128)

train_dataloader = dict(sampler=dict(identities=24, instances=2))
val_dataloader = dict(dataset=dict(split="val"))
test_dataloader = dict(dataset=dict(split="test"))

train_cfg = dict(max_epochs=15, val_interval=3)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=3.5e-4, weight_decay=5e-4, fused=None))
param_scheduler = dict(warmup=0.1, flat=0.4, start=0.1, peak=1)
custom_hooks = [dict(type="mmmcia.FrozenWarmupHook", until=0.1)]
