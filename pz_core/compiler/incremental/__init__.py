"""Finds incremental SQL that cannot give what a full rebuild would.

It follows the rows from each incremental read, through every pipeline below it, to the sinks.
`Rows` is what is known of them at each step, and each part of a query has a module that says what
it does to that knowledge.

- `analysis` walks the graph, `follower` a query, and `selects` the clauses of one SELECT.
- `conditions`, `joins` and `groups` have the rules, and `faults` words what they find.
- `scope`, `terms` and `periods` tell which columns an expression is made from.
"""
