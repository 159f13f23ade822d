# Table 1: nodes are concatenated without the graph relation module.
_base_ = "../hrcn_veri776.py"

model = dict(neck=dict(graph=False), head=dict(graph=False))
