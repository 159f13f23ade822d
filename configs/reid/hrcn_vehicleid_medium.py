# HRCN on VehicleID, scored on 1,600 identities as the mean of ten seeded draws.
_base_ = "hrcn_vehicleid_small.py"

val_dataloader = dict(dataset=dict(split="test_1600"))
test_dataloader = dict(dataset=dict(split="test_1600"))
