"""Compares a project with an earlier commit of it: the selector `changed:`, and `pz diff`.

`commits` compiles the commit and `changes` tells which nodes differ. `diff` has the sources read
once, builds both `versions` over those rows, compares their `rows`, and gives a `report`.
"""
