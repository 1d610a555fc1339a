# yaml-language-server: $schema=schemas/project.json
name: __name__
version: "1"

schedules:
  # Runs yesterday's window.
  - { name: nightly, cron: "0 2 * * *" }
