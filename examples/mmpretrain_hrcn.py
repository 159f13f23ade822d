# Re-identification in a stock MMPretrain config: a pretrained ResNet-50, HRCN's neck, head and losses,
# P×K batches, and the cross-camera protocol. MMPretrain's own train.py runs it, and so does ours:
#   CROPS=crops.csv IDENTITIES=35 python tools/train.py examples/mmpretrain_hrcn.py
default_scope = "mmpretrain"
custom_imports = dict(imports=["mmmcia.models"])  # where transformers 5 would break MMPretrain's import

data_root = "{{$CROPS:data/crops.csv}}"  # image,identity,camera,split; for VeRi-776, set the layout below
identities = int("{{$IDENTITIES:35}}")  # in the training split
height, width = 128, 64  # for people; vehicles are square

data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
model = dict(
    type="ImageClassifier",
    backbone=dict(
        type="TIMMBackbone",
        model_name="resnet50.tv_in1k",
        pretrained=True,
        features_only=True,
        out_indices=(2, 3, 4),
        output_stride=16,
    ),
    neck=dict(type="mmmcia.GraphRelationNeck", in_channels=(512, 1024, 2048), blocks=1),
    head=dict(
        type="mmmcia.CenterPoolingHead",
        in_channels=2048,
        level_widths=(512, 512),  # the carry from below, and stage 4's one map
        num_classes=identities,
        loss_id=dict(type="mmmcia.IDLoss", smoothing=0.1),
        loss_metric=dict(type="mmmcia.TripletLoss", soft_margin=True),
    ),
)

load = [
    dict(type="LoadImageFromFile"),
    dict(type="mmmcia.JointPatchGeneration", size=(height, width), zoom_out=1, interpolation="bicubic"),
]
augment = [
    dict(type="RandomFlip", prob=0.5),
    dict(type="ColorJitter", brightness=0.3, contrast=0.3, saturation=0.3),
    dict(type="RandomCrop", crop_size=(height, width), padding=8),
    dict(type="mmmcia.RandomErasing", area=(0.02, 0.2), colour=(104, 116, 124)),  # BGR
]
pack = [dict(type="PackInputs")]

# The data set puts each crop's camera and query flag on its sample, so the metric drops same-camera matches.
crops = dict(type="mmmcia.CropDataset", data_root=data_root, layout="table")
in_order = dict(batch_size=64, num_workers=1, sampler=dict(type="DefaultSampler", shuffle=False))
train_dataloader = dict(
    batch_size=48,  # identities × instances, over the number of GPUs
    num_workers=1,
    dataset=dict(**crops, split="train", pipeline=load + augment + pack),
    sampler=dict(type="mmmcia.IdentitySampler", identities=12, instances=4),
)
val_dataloader = dict(**in_order, dataset=dict(**crops, split="val", pipeline=load + pack))
test_dataloader = dict(**in_order, dataset=dict(**crops, split="test", pipeline=load + pack))
del load, augment, pack, crops, in_order

val_evaluator = dict(type="mmmcia.CGMMetric")
test_evaluator = dict(type="mmmcia.CGMMetric")
train_cfg = dict(by_epoch=True, max_epochs=12, val_interval=4)
val_cfg = dict()
test_cfg = dict()

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-4, weight_decay=5e-4))
param_scheduler = dict(type="mmmcia.FlatCosineLR", by_epoch=False, warmup=0.1, flat=0.4, start=0.1)
default_hooks = dict(checkpoint=dict(type="CheckpointHook", interval=4, max_keep_ckpts=1, save_best="mAP"))
randomness = dict(seed=0)
