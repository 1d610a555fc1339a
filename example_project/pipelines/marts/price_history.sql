-- What each product has cost, and when. Change a price in data/products.json to begin a version.
INSERT INTO {{ sink('warehouse', 'price_history', strategy: 'scd2', keys: ['sku']) }}
SELECT
    sku,
    product,
    price
FROM {{ ref('stg_products') }}
