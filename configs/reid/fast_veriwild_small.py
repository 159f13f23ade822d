# The fast recipe on VERI-Wild, scored on 3,000 identities.
_base_ = "../fast_veri776.py"

data_root = "data/VERI-Wild"
layout = "veriwild"

val_dataloader = dict(dataset=dict(split=["query_3000", "gallery_3000"]))
test_dataloader = dict(dataset=dict(split=["query_3000", "gallery_3000"]))
