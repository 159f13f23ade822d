# Association on your own table of boxes: mmmcia train table_scenes --data-root boxes.csv
_base_ = "fast_messytable.py"

data_root = None
layout = "table"

# Given `calibration`, the solver uses it.
val_evaluator = dict(uncalibrated=False)
test_evaluator = dict(uncalibrated=False)
