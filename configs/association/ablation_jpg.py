# Table 3, Base.+JPG: the joint patch without position tokens.
_base_ = "vit_baseline_t.py"

patch = dict(zoom_out=2)
