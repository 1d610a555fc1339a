name: tea_shop
version: "1"

vars:
  # A customer who has spent this much counts as loyal.
  loyal_from: 150
