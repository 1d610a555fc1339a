-- Customers who seem to have left, by the score that definitions.py works out in Python.
INSERT INTO {{ sink('reports', 'win_back_list', strategy: 'replace', format: 'csv') }}
SELECT
    c.customer_id,
    c.email,
    s.score
FROM {{ source('py', 'churn_score') }} AS s
INNER JOIN {{ ref('stg_customers') }} AS c USING (customer_id)
WHERE s.score >= 0.8
ORDER BY s.score DESC, c.customer_id ASC
