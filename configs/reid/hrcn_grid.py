# Table 6: a 2×2 grid, in place of the discs.
_base_ = "../hrcn_veri776.py"

model = dict(head=dict(partition="grid"))
