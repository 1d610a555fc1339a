"""`pz test --unit`: a pipeline's SQL over rows that a test gives, with nothing else in reach.

`cases` reads the tests and `runner` runs them. The other modules are the steps of one test.
"""
