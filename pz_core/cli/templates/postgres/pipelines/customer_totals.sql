-- What each customer has spent. A customer whose last order is deleted goes too.
INSERT INTO {{ sink('warehouse', 'customer_totals', strategy: 'merge', keys: ['customer'], on_delete: 'delete') }}
SELECT
    customer,
    count(*) AS orders,
    sum(amount) AS total
FROM {{ source('erp', 'public.orders') }}
GROUP BY customer
