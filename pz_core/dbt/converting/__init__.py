"""Makes pipelines, connections and checks of the things in a dbt project."""
