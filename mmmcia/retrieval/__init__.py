"""The mathematics of retrieval, on arrays: ranking, re-ranking, scores and galleries."""
