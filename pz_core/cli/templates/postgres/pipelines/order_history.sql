-- Every state that each order has been in, from valid_from until valid_to.
INSERT INTO {{ sink('warehouse', 'order_history', strategy: 'scd2', keys: ['id']) }}
SELECT
    id,
    customer,
    amount,
    status
FROM {{ source('erp', 'public.orders') }}
