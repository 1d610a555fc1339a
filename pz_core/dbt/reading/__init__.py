"""The files of a dbt project as dbt understands them, before any template is rendered."""
