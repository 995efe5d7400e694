"""A matrix of cells that each change one thing about a base cell, beside the fastest peer."""
