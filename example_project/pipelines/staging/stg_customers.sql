-- Customers, with their email addresses in lower case.
SELECT
    customer_id,
    name,
    lower(email) AS email,
    city,
    country,
    joined_on
FROM {{ source('shop', 'customers') }}
