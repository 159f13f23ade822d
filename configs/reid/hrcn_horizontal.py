# Table 6: four strips one above another, in place of the discs.
_base_ = "../hrcn_veri776.py"

model = dict(head=dict(partition="horizontal"))
