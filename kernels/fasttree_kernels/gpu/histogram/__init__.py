"""Add large nodes' rows up by bin."""
