"""What a fitted model says, and why."""
