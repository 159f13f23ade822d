# The schedule that the paper's text gives: 120 epochs, flat to 60.
_base_ = "../hrcn_veri776.py"

train_cfg = dict(max_epochs=120)
param_scheduler = dict(warmup=20 / 120, flat=60 / 120)
custom_hooks = [dict(type="mmmcia.FrozenWarmupHook", until=20 / 120)]
