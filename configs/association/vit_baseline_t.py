# The ViT baseline on ViT-T: the plain crop and the class token.
_base_ = "../vit_p3de_messytable.py"

patch = dict(zoom_out=1)
model = dict(neck=dict(_delete_=True, type="mmmcia.ClassTokenNeck"))
