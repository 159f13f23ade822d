# Another project's config: it inherits ours, swaps in an MMPretrain backbone, and logs to TensorBoard.
# This form of _base_ works under any launcher. Under ours, "mmmcia::hrcn_veri776.py" is enough.
_base_ = __import__("mmmcia").__path__[0] + "/.mim/configs/hrcn_veri776.py"

layout = "table"
patch = dict(size=224)
model = dict(
    pretrained=None,  # or a file of MMPretrain's weights for this backbone
    backbone=dict(
        _delete_=True,
        type="mmpretrain.SwinTransformer",
        arch="tiny",
        img_size=None,
        out_indices=(1, 2, 3),
        pad_small_map=True,
    ),
    neck=dict(in_channels=(192, 384, 768), blocks=1),
    head=dict(in_channels=768, level_widths=(512, 512)),
)
val_dataloader = dict(dataset=dict(split="val"))
test_dataloader = dict(dataset=dict(split="test"))
visualizer = dict(vis_backends=[dict(type="LocalVisBackend"), dict(type="TensorboardVisBackend")])
