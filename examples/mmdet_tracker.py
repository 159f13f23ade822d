# MMDetection's DeepSORT with our encoder as its ReID model.
_base_ = "small_detector.py"

imagenet = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
detector = _base_.model
model = dict(
    _delete_=True,
    type="DeepSORT",
    data_preprocessor=dict(type="TrackDataPreprocessor", **imagenet, bgr_to_rgb=True, rgb_to_bgr=False),
    detector=detector,
    # The model of configs/reid/baseline.py. To load its training, add
    # init_cfg=dict(type="Pretrained", checkpoint="epoch_80.pth").
    reid=dict(
        type="mmmcia.Encoder",
        pretrained="timm/resnet50.tv_in1k",
        backbone=dict(type="mmmcia.ResNetIBN", depth=50, strides=(1, 2, 2, 1)),
        head=dict(type="mmmcia.EmbeddingHead", in_channels=2048, normalise=True),
    ),
    tracker=dict(
        type="SORTTracker",
        motion=dict(type="KalmanFilter", center_only=False),
        obj_score_thr=0.3,
        # The tracker cuts the crops itself, from frames that are already normalised as our encoder expects.
        reid=dict(num_samples=10, img_scale=(256, 256), img_norm_cfg=None, match_score_thr=0.8),
        match_iou_thr=0.5,
        num_tentatives=1,
    ),
)
