name: tea_shop
version: "1"

# Results last between runs, so one asset can be materialized without reading every source.
store: on

vars:
  # A customer who has spent this much counts as loyal.
  loyal_from: 150

sensors:
  # Drop a file into data/orders/, and the reports follow.
  - name: new_orders
    select: source:shop.orders
    every: 30s

schedules:
  - name: nightly
    cron: "0 5 * * *"
    timezone: Europe/Amsterdam
    select: +tag:crm +price_history
