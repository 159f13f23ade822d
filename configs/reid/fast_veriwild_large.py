# The fast recipe on VERI-Wild, scored on 10,000 identities.
_base_ = "fast_veriwild_small.py"

val_dataloader = dict(dataset=dict(split=["query_10000", "gallery_10000"]))
test_dataloader = dict(dataset=dict(split=["query_10000", "gallery_10000"]))
