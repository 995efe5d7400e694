"""A fitted tree as text, rules, DOT or HTML."""
