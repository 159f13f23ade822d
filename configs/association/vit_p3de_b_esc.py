# With the epipolar soft constraint. Training is unchanged, so the base config's checkpoints serve.
_base_ = "vit_p3de_b.py"

test_evaluator = dict(esc=True, uncalibrated=False)
