# Table 3, ViT-P3DE: the position tokens on the plain crop.
_base_ = "../vit_p3de_messytable.py"

patch = dict(zoom_out=1)
