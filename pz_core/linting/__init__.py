"""The `pz` templater for sqlfluff, which finds `plugin` through an entry point.

`templater` is the way in. It finds a file's `project`, cuts the file into `pieces`, and has pz's
own renderer show what each one gives, in `trace`. `slices` puts that in sqlfluff's terms. A fix is
kept from harm by `protection` and by a `trial`. Nothing else in pz imports this package.
"""
