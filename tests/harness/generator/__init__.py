"""Seeded random queries, and the check of Alula's answers to them against DuckDB and PostgreSQL.

`grammar` turns a seed into a `tree` over the `tables`, and the tree renders itself as SQL in each of the `dialects`.
`checker` has the `oracles` answer it, and `alula` too, from the `files`. `shrinker` reduces a query that Alula refuses
or gets wrong.
"""
