# yaml-language-server: $schema=schemas/project.json
name: "__name__"
version: "1"

sensors:
  # Starts a run when the table has changed.
  - { name: changed_orders, select: "source:erp.*", every: 1m }

# Results last between runs, and what has not changed is reused.
store: on

# Each sub-folder of pipelines/ is a group in Dagster.
group_by_folder: true

targets:
  # `pz run --all --target dev` writes to out/dev, and keeps its own state.
  dev:
    connections:
      warehouse: { path: out/dev/warehouse.duckdb }
    sources_from: default
