# Table 4, IDE (Zheng et al.): a stock ResNet-50 trained as a classifier.
_base_ = "strong_baseline.py"

model = dict(
    backbone=dict(strides=(1, 2, 2, 2)),
    head=dict(bn_neck=False, after_neck=False, loss_id=dict(smoothing=0)),
)

train_dataloader = dict(
    dataset=dict(
        augment=[
            dict(type="mmmcia.BatchFlip", prob=0.5),
            dict(type="mmmcia.BatchShift", padding=10),
        ]
    )
)
