# Table 4, RECT-Net: ResNet, generalised-mean pooling, circle loss and triplet loss.
_base_ = "baseline.py"

model = dict(
    neck=dict(_delete_=True, type="mmpretrain.GeneralizedMeanPooling"),
    head=dict(after_neck=True, loss_id=dict(_delete_=True, type="mmmcia.CircleLoss")),
)
