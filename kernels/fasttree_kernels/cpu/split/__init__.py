"""Find a node's best split. Start at `search.search_node`."""
