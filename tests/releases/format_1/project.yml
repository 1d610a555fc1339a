name: kept
version: "1"
vars: { floor: 0 }
on_source_drift: fail
sensors:
  - { name: watch, select: "source:raw.events" }
