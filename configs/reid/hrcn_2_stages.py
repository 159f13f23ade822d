# Table 5: stages 3 and 4. With all three, it is the base config.
_base_ = "../hrcn_veri776.py"

model = dict(neck=dict(in_channels=(1024, 2048), widths=(512, 1024)))
