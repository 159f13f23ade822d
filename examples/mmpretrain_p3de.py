# Association on a stock data set and runner: ViT-P3DE*'s neck and patch, scored by the published protocol.
#   SCENES=data/scenes python tools/train.py examples/mmpretrain_p3de.py
# train.json and val.json are in MMEngine's format. An item is a box, and a label one object of one scene:
#   {"metainfo": {}, "data_list": [
#     {"img_path": "7.jpg", "bbox": [412, 230, 498, 371], "camera": "1", "scene": "7", "gt_label": 52}]}
default_scope = "mmpretrain"
custom_imports = dict(imports=["mmmcia.models"])  # where transformers 5 would break MMPretrain's import

data_root = "{{$SCENES:data/scenes}}"
cameras = ["1", "2", "3", "4", "5", "6", "7", "8", "9"]  # as the data names them
size = 64

model = dict(
    type="mmmcia.Encoder",  # P3DE's tokens pass through the ViT, which ImageClassifier cannot arrange
    pretrained="timm/deit_tiny_patch16_224.fb_in1k",
    backbone=dict(type="VisionTransformer", arch="deit-tiny", img_size=size),
    neck=dict(type="mmmcia.P3DENeck", embed_dims=192, cameras=cameras),
    head=dict(type="mmmcia.EmbeddingHead", in_channels=192, loss_metric=dict(type="mmmcia.TripletLoss")),
)

boxes = dict(
    type="BaseDataset",
    data_root=data_root,
    pipeline=[
        dict(type="LoadImageFromFile"),
        dict(type="mmmcia.JointPatchGeneration", size=size, zoom_out=2),
        dict(type="PackInputs", meta_keys=("img_path", "ori_shape", "bbox", "camera", "scene")),
    ],
)
train_dataloader = dict(
    batch_size=64,  # identities × instances, over the number of GPUs
    num_workers=1,
    dataset=dict(**boxes, ann_file="train.json"),
    sampler=dict(type="mmmcia.IdentitySampler", identities=16, instances=4),
)
val_dataloader = dict(
    batch_size=64,
    num_workers=1,
    dataset=dict(**boxes, ann_file="val.json"),
    sampler=dict(type="DefaultSampler", shuffle=False),
)
test_dataloader = val_dataloader
del boxes

val_evaluator = dict(type="mmmcia.IPAAMetric")
test_evaluator = val_evaluator
train_cfg = dict(by_epoch=True, max_epochs=7)
val_cfg = dict()
test_cfg = dict()
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
randomness = dict(seed=0)
