# HRCN on Market-1501, with the upright input that people need.
_base_ = "hrcn_veri776_120e.py"

data_root = "data/Market-1501-v15.09.15"
layout = "market1501"
patch = dict(size=(256, 128))
