# Table 5: stage 4 alone, so there is no carry.
_base_ = "../hrcn_veri776.py"

model = dict(neck=dict(in_channels=(2048,), widths=(1024,)), head=dict(level_widths=(256, 256, 512)))
