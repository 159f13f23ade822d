# The fast recipe on VehicleID, scored on 1,600 identities as the mean of ten seeded draws.
_base_ = "fast_vehicleid_small.py"

val_dataloader = dict(dataset=dict(split="test_1600"))
test_dataloader = dict(dataset=dict(split="test_1600"))
