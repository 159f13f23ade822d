"""The stages of `track` and `Tracker`. PyTorch loads only where a detector or a model is used."""
