# Re-identification on your own table of crops: mmmcia train table_crops --data-root crops.csv
_base_ = "reid/hrcn_small_table.py"
