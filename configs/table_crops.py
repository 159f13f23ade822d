# Re-identification on your own table of crops: mmmcia train table_crops --data-root crops.csv
# On a few hundred vehicles, a plain ResNet-50 validated better than HRCN and took half the time.
_base_ = "reid/baseline_small_table.py"
