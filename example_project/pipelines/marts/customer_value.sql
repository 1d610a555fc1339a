-- What each customer has spent, for the newsletter tool.
INSERT INTO {{ sink('reports', 'newsletter', strategy: 'replace', format: 'json') }}
SELECT
    c.customer_id,
    c.email,
    c.country,
    count(s.order_id) AS orders,
    {{ money('coalesce(sum(s.revenue), 0)') }} AS spent,
    if(spent >= {{ var('loyal_from') }}, 'loyal', 'occasional') AS segment,
    TIMESTAMPTZ '{{ run_started_at }}' AS computed_at
FROM {{ ref('stg_customers') }} AS c
LEFT JOIN {{ ref('sales') }} AS s USING (customer_id)
GROUP BY c.customer_id, c.email, c.country
ORDER BY spent DESC, c.customer_id
