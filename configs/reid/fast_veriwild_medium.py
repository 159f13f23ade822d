# The fast recipe on VERI-Wild, scored on 5,000 identities.
_base_ = "fast_veriwild_small.py"

val_dataloader = dict(dataset=dict(split=["query_5000", "gallery_5000"]))
test_dataloader = dict(dataset=dict(split=["query_5000", "gallery_5000"]))
