"""Turns a dbt project into the files of a pz project, and lists what it cannot carry over."""
