"""The ways in which a histogram can store its stats. `interfaces.Layout` documents the methods."""
