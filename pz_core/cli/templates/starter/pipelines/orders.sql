-- Orders that are large enough to report on.
SELECT
    id,
    customer,
    amount,
    ordered_on
FROM {{ source('raw', 'orders') }}
WHERE amount >= {{ var('min_amount') }}
