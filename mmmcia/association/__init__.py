"""The mathematics of association, on arrays: geometry, matching, the scene solver and scores."""
