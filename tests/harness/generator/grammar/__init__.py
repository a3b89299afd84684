"""Draws random queries that have one right answer. `seeds.generate` is the entry.

The modules call each other as SQL's clauses nest in each other, so they import modules and not their functions.
"""
