# HRCN's whole recipe on a narrow network: twelve epochs of four steps.
_base_ = "mmmcia::hrcn_veri776.py"

layout = "table"
patch = dict(size=64)
model = dict(
    pretrained=None,
    backbone=dict(stem_channels=4, base_channels=4),
    neck=dict(in_channels=(32, 64, 128), widths=(8, 16, 32)),
    head=dict(in_channels=128, width=32, level_widths=(16, 8, 8, 16)),
)
train_dataloader = dict(sampler=dict(identities=4, instances=3))
val_dataloader = dict(dataset=dict(split="val"))
test_dataloader = dict(dataset=dict(split="test"))
train_cfg = dict(max_epochs=12)
device = "cpu"  # where runs repeat exactly; test_gpu.py overrides it
log_level = "WARNING"
