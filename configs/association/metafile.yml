# Every figure here is the paper's, in percent. None has been reproduced, and no weights are shipped.
Collections:
- Name: ViT-P3DE
  Paper:
    Title: 'ViT-P3DE*: Vision Transformer Based Multi-Camera Instance Association with Pseudo 3D Position Embeddings'
  README: docs/model-zoo.md
Models:
- Name: vit_p3de_messytable
  In Collection: ViT-P3DE
  Config: configs/vit_p3de_messytable.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 82.8
      FPR-95 (published): 4.9
      IPAA-100 (published): 43.5
- Name: fast_messytable
  In Collection: ViT-P3DE
  Config: configs/fast_messytable.py
- Name: table_scenes
  In Collection: ViT-P3DE
  Config: configs/table_scenes.py
- Name: vit_p3de_s
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_s.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 85.1
      FPR-95 (published): 4.2
      IPAA-100 (published): 46.2
- Name: vit_p3de_b
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_b.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 86.6
      FPR-95 (published): 3.6
      IPAA-100 (published): 48.3
- Name: deit_p3de_t
  In Collection: ViT-P3DE
  Config: configs/association/deit_p3de_t.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 82.6
      FPR-95 (published): 5.0
      IPAA-100 (published): 43.4
- Name: deit_p3de_s
  In Collection: ViT-P3DE
  Config: configs/association/deit_p3de_s.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 85.3
      FPR-95 (published): 4.0
      IPAA-100 (published): 47.1
- Name: deit_p3de_b
  In Collection: ViT-P3DE
  Config: configs/association/deit_p3de_b.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 87.4
      FPR-95 (published): 3.4
      IPAA-100 (published): 49.2
- Name: vit_baseline_t
  In Collection: ViT-P3DE
  Config: configs/association/vit_baseline_t.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 70.5
      FPR-95 (published): 7.9
      IPAA-100 (published): 27.9
- Name: vit_baseline_s
  In Collection: ViT-P3DE
  Config: configs/association/vit_baseline_s.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 73.3
      FPR-95 (published): 6.8
      IPAA-100 (published): 29.7
- Name: vit_baseline_b
  In Collection: ViT-P3DE
  Config: configs/association/vit_baseline_b.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 74.7
      FPR-95 (published): 6.3
      IPAA-100 (published): 32.1
- Name: deit_baseline_t
  In Collection: ViT-P3DE
  Config: configs/association/deit_baseline_t.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 71.7
      FPR-95 (published): 7.3
      IPAA-100 (published): 28.8
- Name: deit_baseline_s
  In Collection: ViT-P3DE
  Config: configs/association/deit_baseline_s.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 73.8
      FPR-95 (published): 6.5
      IPAA-100 (published): 29.2
- Name: deit_baseline_b
  In Collection: ViT-P3DE
  Config: configs/association/deit_baseline_b.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 75.2
      FPR-95 (published): 6.1
      IPAA-100 (published): 32.7
- Name: tripletnet_r18
  In Collection: ViT-P3DE
  Config: configs/association/tripletnet_r18.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 53.4
      FPR-95 (published): 15.3
      IPAA-100 (published): 19.9
- Name: tripletnet_r50
  In Collection: ViT-P3DE
  Config: configs/association/tripletnet_r50.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 56.1
      FPR-95 (published): 12.0
      IPAA-100 (published): 23.9
- Name: tripletnet_r101
  In Collection: ViT-P3DE
  Config: configs/association/tripletnet_r101.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 57.5
      FPR-95 (published): 11.0
      IPAA-100 (published): 24.9
- Name: asnet_r18
  In Collection: ViT-P3DE
  Config: configs/association/asnet_r18.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 55.7
      FPR-95 (published): 14.4
      IPAA-100 (published): 23.1
- Name: asnet_r50
  In Collection: ViT-P3DE
  Config: configs/association/asnet_r50.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 56.7
      FPR-95 (published): 14.9
      IPAA-100 (published): 22.7
- Name: asnet_r101
  In Collection: ViT-P3DE
  Config: configs/association/asnet_r101.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 59.1
      FPR-95 (published): 12.7
      IPAA-100 (published): 25.6
- Name: vit_p3de_t_esc
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_t_esc.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 87.8
      FPR-95 (published): 3.0
      IPAA-100 (published): 46.7
- Name: vit_p3de_s_esc
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_s_esc.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 88.6
      FPR-95 (published): 2.7
      IPAA-100 (published): 47.8
- Name: vit_p3de_b_esc
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_b_esc.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 89.5
      FPR-95 (published): 2.4
      IPAA-100 (published): 48.1
- Name: asnet_r18_esc
  In Collection: ViT-P3DE
  Config: configs/association/asnet_r18_esc.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 60.2
      FPR-95 (published): 11.8
      IPAA-100 (published): 26.8
- Name: asnet_r50_esc
  In Collection: ViT-P3DE
  Config: configs/association/asnet_r50_esc.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 60.4
      FPR-95 (published): 12.5
      IPAA-100 (published): 24.4
- Name: asnet_r101_esc
  In Collection: ViT-P3DE
  Config: configs/association/asnet_r101_esc.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 62.8
      FPR-95 (published): 10.7
      IPAA-100 (published): 27.7
- Name: ablation_3e
  In Collection: ViT-P3DE
  Config: configs/association/ablation_3e.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 70.6
      FPR-95 (published): 7.7
      IPAA-100 (published): 28.3
- Name: ablation_sie
  In Collection: ViT-P3DE
  Config: configs/association/ablation_sie.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 71.2
      FPR-95 (published): 7.6
      IPAA-100 (published): 28.6
- Name: ablation_p3de
  In Collection: ViT-P3DE
  Config: configs/association/ablation_p3de.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 77.6
      FPR-95 (published): 5.6
      IPAA-100 (published): 39.0
- Name: ablation_p3de_no_sum
  In Collection: ViT-P3DE
  Config: configs/association/ablation_p3de_no_sum.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 76.5
      FPR-95 (published): 5.9
      IPAA-100 (published): 37.9
- Name: ablation_spg
  In Collection: ViT-P3DE
  Config: configs/association/ablation_spg.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 70.1
      FPR-95 (published): 8.9
      IPAA-100 (published): 26.4
- Name: ablation_jpg
  In Collection: ViT-P3DE
  Config: configs/association/ablation_jpg.py
  Results:
  - Task: Multi-camera instance association
    Dataset: MessyTable
    Metrics:
      AP (published): 75.5
      FPR-95 (published): 7.9
      IPAA-100 (published): 33.3
- Name: vit_p3de_wildtrack
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_wildtrack.py
- Name: vit_p3de_multiviewx
  In Collection: ViT-P3DE
  Config: configs/association/vit_p3de_multiviewx.py
- Name: hrcn_messytable
  In Collection: ViT-P3DE
  Config: configs/association/hrcn_messytable.py
