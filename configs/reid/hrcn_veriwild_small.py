# HRCN on VERI-Wild, scored on 3,000 identities. The authors train on two GPUs.
_base_ = "hrcn_veri776_120e.py"

data_root = "data/VERI-Wild"
layout = "veriwild"

train_dataloader = dict(sampler=dict(identities=30))
val_dataloader = dict(dataset=dict(split=["query_3000", "gallery_3000"]))
test_dataloader = dict(dataset=dict(split=["query_3000", "gallery_3000"]))
