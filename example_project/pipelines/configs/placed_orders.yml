pipeline: placed_orders
materialization: ephemeral
