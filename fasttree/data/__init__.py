"""Tables and files, to typed columns, to bins."""
