"""Files to scenes and crops. Nothing here imports PyTorch or OpenMMLab, so scoring starts quickly."""
