# yaml-language-server: $schema=schemas/project.json
name: "__name__"
version: "1"

vars:
  min_amount: 10
