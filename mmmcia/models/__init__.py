"""The encoder and its parts: backbones, necks, heads and losses."""

from mmmcia.utils.stack import import_mmpretrain

import_mmpretrain()

from mmmcia.models.backbones.resnet_ibn import ResNetIBN
from mmmcia.models.backbones.separate_patches import SeparatePatches
from mmmcia.models.encoder import Encoder
from mmmcia.models.heads.center_pooling import CenterPoolingHead
from mmmcia.models.heads.embedding import EmbeddingHead
from mmmcia.models.hosts import watch_hosts
from mmmcia.models.losses.center import CenterLoss
from mmmcia.models.losses.contrastive import ContrastiveLoss
from mmmcia.models.losses.identity import CircleLoss, IDLoss
from mmmcia.models.losses.triplet import TripletLoss
from mmmcia.models.necks.graph_relation import GraphRelationNeck
from mmmcia.models.necks.p3de import P3DENeck
from mmmcia.models.necks.tokens import ClassTokenNeck, SharedTokensNeck, SideInformationNeck
from mmmcia.models.preprocessor import CropPreprocessor
from mmmcia.models.tta import AverageEmbeddingTTA

watch_hosts()

__all__ = [
    "AverageEmbeddingTTA",
    "CenterLoss",
    "CenterPoolingHead",
    "CircleLoss",
    "ClassTokenNeck",
    "ContrastiveLoss",
    "CropPreprocessor",
    "EmbeddingHead",
    "Encoder",
    "GraphRelationNeck",
    "IDLoss",
    "P3DENeck",
    "ResNetIBN",
    "SeparatePatches",
    "SharedTokensNeck",
    "SideInformationNeck",
    "TripletLoss",
]
