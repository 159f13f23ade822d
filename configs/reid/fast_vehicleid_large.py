# The fast recipe on VehicleID, scored on 2,400 identities as the mean of ten seeded draws.
_base_ = "fast_vehicleid_small.py"

val_dataloader = dict(dataset=dict(split="test_2400"))
test_dataloader = dict(dataset=dict(split="test_2400"))
