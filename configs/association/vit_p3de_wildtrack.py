# ViT-P3DE* on WILDTRACK. Its frames split 80/10/10 in time order.
_base_ = "../vit_p3de_messytable.py"

data_root = "data/Wildtrack"
layout = "wildtrack"
