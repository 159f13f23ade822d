# The fast recipe on VehicleID, scored on 800 identities as the mean of ten seeded draws.
_base_ = "../fast_veri776.py"

data_root = "data/VehicleID"
layout = "vehicleid"

val_dataloader = dict(dataset=dict(split="test_800"))
test_dataloader = dict(dataset=dict(split="test_800"))
val_evaluator = dict(draws=10)
test_evaluator = dict(draws=10)
