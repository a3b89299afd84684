"""Seeded random queries, and the check of Alula's answers to them against DuckDB and PostgreSQL.

`grammar` turns a seed into a `tree` over the `tables`, and the tree renders itself as SQL. `checker` has `alula` and
the `oracles` answer it, and `shrinker` reduces a query that Alula refuses or gets wrong.
"""
