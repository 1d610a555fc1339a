# yaml-language-server: $schema=schemas/project.json
name: "__name__"
version: "1"

vars:
  min_amount: 10

# Results last between runs, and what has not changed is reused.
store: on

# Each sub-folder of pipelines/ is a group in Dagster.
group_by_folder: true

targets:
  # `pz run --all --target dev` writes to out/dev, and keeps its own state.
  dev:
    connections:
      lake: { root: out/dev }
    sources_from: default
