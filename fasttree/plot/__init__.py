"""Pictures of trees, with Matplotlib."""
