# Table 4, S-Baseline: the identity loss alone.
_base_ = "strong_baseline_triplet.py"

model = dict(head=dict(loss_metric=None))
