# Table 1: the cross-level branch alone.
_base_ = "../hrcn_veri776.py"

model = dict(head=dict(partition=None))
