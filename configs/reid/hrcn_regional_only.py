# Table 1: the regional branch alone.
_base_ = "../hrcn_veri776.py"

model = dict(backbone=dict(out_indices=(3,), last_blocks=1), neck=None, head=dict(level_widths=()))
