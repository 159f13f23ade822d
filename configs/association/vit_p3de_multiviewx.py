# ViT-P3DE* on MultiviewX, which has WILDTRACK's layout.
_base_ = "vit_p3de_wildtrack.py"

data_root = "data/MultiviewX"
