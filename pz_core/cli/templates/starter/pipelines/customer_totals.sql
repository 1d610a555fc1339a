-- What each customer has spent.
INSERT INTO {{ sink('lake', 'customer_totals', strategy: 'replace', format: 'csv') }}
SELECT
    customer,
    count(*) AS orders,
    sum(amount) AS total
FROM {{ ref('orders') }}
GROUP BY customer
ORDER BY total DESC
