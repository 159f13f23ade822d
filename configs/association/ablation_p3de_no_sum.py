# Table 7, joint training alone: the position tokens are not added to the class token.
_base_ = "ablation_p3de.py"

model = dict(neck=dict(weight=0))
