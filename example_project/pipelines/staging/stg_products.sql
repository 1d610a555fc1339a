-- The catalogue. Its read options stand in the call; those of orders are in connections.yml.
SELECT
    sku,
    name AS product,
    category,
    price
FROM {{ source('shop', 'products', path: 'products.json',
    columns: { sku: 'varchar', name: 'varchar', category: 'varchar', price: 'decimal(8,2)' }) }}
