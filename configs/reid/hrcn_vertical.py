# Table 6: four strips side by side, in place of the discs.
_base_ = "../hrcn_veri776.py"

model = dict(head=dict(partition="vertical"))
