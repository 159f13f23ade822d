# With the epipolar soft constraint. Training is unchanged, so the base config's checkpoints serve.
_base_ = "asnet_r18.py"

test_evaluator = dict(esc=True, uncalibrated=False)
