"""Model files, saved tables and pickles: how they are written, read and checked."""
