-- One row for each order, with its product and revenue. A returned order earns nothing.
SELECT
    o.order_id,
    o.ordered_at,
    o.customer_id,
    p.product,
    p.category,
    o.quantity,
    o.status,
    {{ money("if(o.status = 'returned', 0, o.quantity * p.price)") }} AS revenue
FROM {{ ref('placed_orders') }} AS o
LEFT JOIN {{ ref('stg_products') }} AS p USING (sku)
