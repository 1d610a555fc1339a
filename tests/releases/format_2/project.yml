name: kept
version: "1"
store: on
sensors:
  - { name: watch, select: "source:raw.*" }
targets:
  dev:
    connections:
      lake: { root: written/dev }
      mart: { path: written/dev.db }
    sources_from: default
