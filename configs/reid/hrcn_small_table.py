# HRCN for a table of a few hundred identities, on a CPU: a smaller input and a short schedule.
_base_ = "../hrcn_veri776.py"

data_root = None
layout = "table"
patch = dict(size=(128, 96))

# A few cameras show few of the ways in which a new one can differ, so the augmentation supplies more.
train_dataloader = dict(
    dataset=dict(
        augment=[
            dict(type="RandomFlip", prob=0.5),
            dict(type="mmpretrain.ColorJitter", brightness=0.3, contrast=0.3, saturation=0.3),
            dict(type="mmpretrain.GaussianBlur", magnitude_range=(0.3, 1.5), magnitude_std="inf", prob=0.3),
            dict(type="mmpretrain.Shear", magnitude_range=(0, 0.2), magnitude_std="inf", prob=0.5),
            dict(type="mmpretrain.RandomCrop", crop_size=None, padding=8),
            dict(type="mmmcia.RandomErasing", area=(0.02, 0.2)),
        ]
    ),
    sampler=dict(identities=24, instances=2),
)
val_dataloader = dict(dataset=dict(split="val"))
test_dataloader = dict(dataset=dict(split="test"))

train_cfg = dict(max_epochs=20, val_interval=4)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=3.5e-4, weight_decay=5e-4, fused="auto"))
param_scheduler = dict(warmup=0.1, flat=0.4, start=0.1, peak=1)
custom_hooks = []
find_unused_parameters = False
