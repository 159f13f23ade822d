"""One id for each object across cameras and time, on arrays. docs/tracking.md explains the method."""
