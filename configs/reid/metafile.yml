# Every figure here is the paper's, in percent. None has been reproduced, and no weights are shipped.
Collections:
- Name: HRCN
  Paper:
    Title: Heterogeneous Relational Complement for Vehicle Re-identification
  README: docs/model-zoo.md
- Name: Fast re-identification
  README: docs/reidentification.md
Models:
- Name: fast_veri776
  In Collection: Fast re-identification
  Config: configs/fast_veri776.py
- Name: fast_market1501
  In Collection: Fast re-identification
  Config: configs/reid/fast_market1501.py
- Name: fast_vehicleid_small
  In Collection: Fast re-identification
  Config: configs/reid/fast_vehicleid_small.py
- Name: fast_vehicleid_medium
  In Collection: Fast re-identification
  Config: configs/reid/fast_vehicleid_medium.py
- Name: fast_vehicleid_large
  In Collection: Fast re-identification
  Config: configs/reid/fast_vehicleid_large.py
- Name: fast_veriwild_small
  In Collection: Fast re-identification
  Config: configs/reid/fast_veriwild_small.py
- Name: fast_veriwild_medium
  In Collection: Fast re-identification
  Config: configs/reid/fast_veriwild_medium.py
- Name: fast_veriwild_large
  In Collection: Fast re-identification
  Config: configs/reid/fast_veriwild_large.py
- Name: hrcn_veri776
  In Collection: HRCN
  Config: configs/hrcn_veri776.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 63.0
      mAP (published): 83.1
      CMC@1 (published): 97.3
      CMC@5 (published): 98.9
- Name: table_crops
  In Collection: Fast re-identification
  Config: configs/table_crops.py
- Name: hrcn_small_table
  In Collection: HRCN
  Config: configs/reid/hrcn_small_table.py
- Name: baseline_small_table
  In Collection: HRCN
  Config: configs/reid/baseline_small_table.py
- Name: hrcn_veri776_120e
  In Collection: HRCN
  Config: configs/reid/hrcn_veri776_120e.py
- Name: hrcn_vehicleid_small
  In Collection: HRCN
  Config: configs/reid/hrcn_vehicleid_small.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VehicleID small
    Metrics:
      CMC@1 (published): 88.2
      CMC@5 (published): 98.4
- Name: hrcn_vehicleid_medium
  In Collection: HRCN
  Config: configs/reid/hrcn_vehicleid_medium.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VehicleID medium
    Metrics:
      CMC@1 (published): 81.4
      CMC@5 (published): 96.6
- Name: hrcn_vehicleid_large
  In Collection: HRCN
  Config: configs/reid/hrcn_vehicleid_large.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VehicleID large
    Metrics:
      CMC@1 (published): 80.2
      CMC@5 (published): 94.4
- Name: hrcn_veriwild_small
  In Collection: HRCN
  Config: configs/reid/hrcn_veriwild_small.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VERI-Wild small
    Metrics:
      mCGM (published): 75.9
      mAP (published): 85.2
      CMC@1 (published): 94.0
- Name: hrcn_veriwild_medium
  In Collection: HRCN
  Config: configs/reid/hrcn_veriwild_medium.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VERI-Wild medium
    Metrics:
      mCGM (published): 69.2
      mAP (published): 80.0
      CMC@1 (published): 91.6
- Name: hrcn_veriwild_large
  In Collection: HRCN
  Config: configs/reid/hrcn_veriwild_large.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VERI-Wild large
    Metrics:
      mCGM (published): 60.1
      mAP (published): 72.2
      CMC@1 (published): 88.0
- Name: hrcn_market1501
  In Collection: HRCN
  Config: configs/reid/hrcn_market1501.py
- Name: baseline
  In Collection: HRCN
  Config: configs/reid/baseline.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 55.4
      mAP (published): 76.8
      CMC@1 (published): 95.4
      CMC@5 (published): 98.0
- Name: hrcn_regional_only
  In Collection: HRCN
  Config: configs/reid/hrcn_regional_only.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mAP (published): 80.7
      CMC@1 (published): 96.6
      CMC@5 (published): 98.6
- Name: hrcn_cross_level_only
  In Collection: HRCN
  Config: configs/reid/hrcn_cross_level_only.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mAP (published): 81.4
      CMC@1 (published): 96.4
      CMC@5 (published): 98.8
- Name: hrcn_no_graph
  In Collection: HRCN
  Config: configs/reid/hrcn_no_graph.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mAP (published): 80.3
      CMC@1 (published): 96.5
      CMC@5 (published): 98.4
- Name: hrcn_1_stage
  In Collection: HRCN
  Config: configs/reid/hrcn_1_stage.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 62.0
      mAP (published): 81.9
      CMC@5 (published): 98.5
- Name: hrcn_2_stages
  In Collection: HRCN
  Config: configs/reid/hrcn_2_stages.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 62.3
      mAP (published): 82.5
      CMC@5 (published): 98.6
- Name: hrcn_grid
  In Collection: HRCN
  Config: configs/reid/hrcn_grid.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 61.1
      mAP (published): 81.7
      CMC@5 (published): 98.5
- Name: hrcn_vertical
  In Collection: HRCN
  Config: configs/reid/hrcn_vertical.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 61.4
      mAP (published): 81.8
      CMC@5 (published): 98.5
- Name: hrcn_horizontal
  In Collection: HRCN
  Config: configs/reid/hrcn_horizontal.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 62.2
      mAP (published): 82.2
      CMC@5 (published): 98.5
- Name: strong_baseline_triplet
  In Collection: HRCN
  Config: configs/reid/strong_baseline_triplet.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 54.3
      mAP (published): 76.4
      CMC@5 (published): 97.8
- Name: strong_baseline
  In Collection: HRCN
  Config: configs/reid/strong_baseline.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 51.1
      mAP (published): 74.4
      CMC@5 (published): 97.8
- Name: strong_baseline_center
  In Collection: HRCN
  Config: configs/reid/strong_baseline_center.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 54.7
      mAP (published): 76.9
      CMC@5 (published): 97.5
- Name: ide
  In Collection: HRCN
  Config: configs/reid/ide.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 41.5
      mAP (published): 66.5
      CMC@5 (published): 97.5
- Name: rectnet
  In Collection: HRCN
  Config: configs/reid/rectnet.py
  Results:
  - Task: Vehicle re-identification
    Dataset: VeRi-776
    Metrics:
      mCGM (published): 56.2
      mAP (published): 77.8
      CMC@5 (published): 96.8
- Name: vit_sie_veri776
  In Collection: HRCN
  Config: configs/reid/vit_sie_veri776.py
