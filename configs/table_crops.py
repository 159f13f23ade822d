# Re-identification on your own table of crops: mmmcia train table_crops --data-root crops.csv
# The fast recipe, on patches and batches small enough for a CPU.
_base_ = "fast_veri776.py"

data_root = None
layout = "table"
patch_cells = dict(count=100)
model = dict(flip=True)

train_dataloader = dict(sampler=dict(identities=12, instances=4, min_steps=25))
val_dataloader = dict(dataset=dict(split="val"))
test_dataloader = dict(dataset=dict(split="test"))
train_cfg = dict(max_epochs=12, val_interval=6)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
