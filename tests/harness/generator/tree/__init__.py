"""The typed tree of a query. A node renders itself as SQL, and offers simpler nodes to stand in its place."""
