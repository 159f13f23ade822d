# The fast recipe on Market-1501.
_base_ = "../fast_veri776.py"

data_root = "data/Market-1501-v15.09.15"
layout = "market1501"
patch_cells = dict(count=162)  # 252×126
