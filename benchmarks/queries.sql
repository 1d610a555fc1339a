-- The benchmark's own queries over the TPC-H tables; `$name` stands for a table.
-- Keys come first, so that sorted results line up. From CSV, prices are doubles, so no filter or
-- ranking depends on a sum of them.

-- name: monthly_shipping
SELECT date_trunc('month', l_shipdate)::DATE AS month, l_shipmode, count(*) AS lines,
    sum(l_extendedprice * (1 - l_discount)) AS net, avg(l_tax) AS tax
FROM $lineitem GROUP BY ALL;

-- name: segment_revenue
SELECT c_mktsegment, year(o_orderdate) AS year, sum(l_extendedprice) AS gross
FROM $lineitem JOIN $orders ON l_orderkey = o_orderkey JOIN $customer ON o_custkey = c_custkey
WHERE o_orderdate >= DATE '1997-01-01' GROUP BY ALL;

-- name: supplier_delays
SELECT n_name, count(*) AS lines, avg(l_receiptdate - l_commitdate) AS days_late
FROM $lineitem JOIN $supplier ON l_suppkey = s_suppkey JOIN $nation ON s_nationkey = n_nationkey
WHERE l_receiptdate > l_commitdate + 30 GROUP BY ALL;

-- name: brand_returns
SELECT p_brand, count(*) FILTER (l_returnflag = 'R') / count(*) AS returned
FROM $lineitem JOIN $part ON l_partkey = p_partkey WHERE p_size <= 20 GROUP BY ALL;

-- name: basket_sizes
SELECT lines, count(*) AS baskets, avg(units) AS units
FROM (SELECT count(*) AS lines, sum(l_quantity) AS units FROM $lineitem GROUP BY l_orderkey)
GROUP BY ALL;

-- name: customer_cohorts
SELECT year(opened) AS first_year, year(closed) AS last_year, count(*) AS buyers, sum(spent) AS spent
FROM (
    SELECT min(o_orderdate) AS opened, max(o_orderdate) AS closed, sum(o_totalprice) AS spent
    FROM $orders GROUP BY o_custkey
) GROUP BY ALL;

-- name: stock_by_region
SELECT r_name, p_mfgr, sum(ps_availqty * ps_supplycost) AS stock
FROM $partsupp JOIN $part ON ps_partkey = p_partkey JOIN $supplier ON ps_suppkey = s_suppkey
JOIN $nation ON s_nationkey = n_nationkey JOIN $region ON n_regionkey = r_regionkey GROUP BY ALL;

-- name: air_freight_cost
SELECT quarter(l_shipdate) AS quarter, sum(ps_supplycost * l_quantity) AS cost
FROM $lineitem JOIN $partsupp ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey
WHERE l_shipmode = 'AIR' AND l_shipdate >= DATE '1996-01-01' GROUP BY ALL;

-- name: busiest_clerks
SELECT o_orderpriority, o_clerk, count(*) AS taken FROM $orders GROUP BY o_orderpriority, o_clerk
QUALIFY row_number() OVER (PARTITION BY o_orderpriority ORDER BY taken DESC, o_clerk) <= 10;

-- name: reorder_gaps
SELECT gap // 30 AS months, count(*) AS reorders
FROM (
    SELECT o_orderdate - lag(o_orderdate) OVER (PARTITION BY o_custkey ORDER BY o_orderdate) AS gap
    FROM $orders WHERE o_orderdate >= DATE '1996-01-01'
) WHERE gap IS NOT NULL GROUP BY ALL;

-- name: lapsed_customers
SELECT n_name, c_mktsegment, count(*) AS lapsed, max(c_acctbal) AS top_balance
FROM $customer JOIN $nation ON c_nationkey = n_nationkey
ANTI JOIN (FROM $orders WHERE o_orderdate >= DATE '1997-06-01') ON o_custkey = c_custkey
GROUP BY ALL;

-- name: domestic_share
SELECT s_nationkey, avg((s_nationkey = c_nationkey)::INTEGER) AS domestic
FROM $lineitem JOIN $orders ON l_orderkey = o_orderkey JOIN $customer ON o_custkey = c_custkey
JOIN $supplier ON l_suppkey = s_suppkey
WHERE o_orderdate BETWEEN DATE '1994-01-01' AND DATE '1994-09-30' GROUP BY ALL;

-- name: discount_bands
SELECT round(l_discount * 100)::INTEGER AS percent, l_shipinstruct, count(*) AS lines,
    stddev_pop(l_quantity) AS spread
FROM $lineitem GROUP BY ALL;

-- name: flagged_notes
SELECT o_orderstatus, o_comment LIKE '%express%deposits%' AS flagged, count(*) AS notes,
    avg(length(o_comment)) AS letters
FROM $orders GROUP BY ALL;

-- name: container_reach
SELECT p_container, count(DISTINCT l_suppkey) AS suppliers
FROM $lineitem JOIN $part ON l_partkey = p_partkey WHERE p_type LIKE '%COPPER' AND p_size > 35
GROUP BY ALL;

-- name: lead_times
SELECT o_orderpriority, median(l_shipdate - o_orderdate) AS days
FROM $lineitem JOIN $orders ON l_orderkey = o_orderkey WHERE l_linenumber = 5 GROUP BY ALL;

-- name: regional_rollup
SELECT r_name, n_name, count(*) AS placed, sum(o_totalprice) AS total
FROM $orders JOIN $customer ON o_custkey = c_custkey JOIN $nation ON c_nationkey = n_nationkey
JOIN $region ON n_regionkey = r_regionkey GROUP BY ROLLUP (r_name, n_name);

-- name: running_receipts
SELECT l_receiptdate, sum(sum(l_extendedprice)) OVER (ORDER BY l_receiptdate) AS to_date
FROM $lineitem GROUP BY l_receiptdate;

-- name: best_sellers
SELECT p_partkey, p_name, units
FROM $part JOIN (
    SELECT l_partkey, sum(l_quantity::INTEGER)::BIGINT AS units FROM $lineitem
    WHERE l_linestatus = 'O' GROUP BY ALL
) ON l_partkey = p_partkey ORDER BY units DESC, p_partkey LIMIT 200;

-- name: bulk_rail_orders
SELECT dayofweek(o_orderdate) AS weekday, count(*) AS placed, avg(o_totalprice) AS price
FROM $orders
WHERE o_orderkey IN (SELECT l_orderkey FROM $lineitem WHERE l_shipmode = 'RAIL' AND l_quantity > 40)
GROUP BY ALL;

-- name: bought_together
SELECT a.l_shipmode AS first_mode, b.l_shipmode AS later_mode, count(*) AS pairs
FROM $lineitem AS a JOIN $lineitem AS b ON a.l_orderkey = b.l_orderkey
WHERE a.l_linenumber = 1 AND b.l_linenumber = 7 GROUP BY ALL;

-- name: colour_prices
SELECT colour, count(*) AS offers, min(ps_supplycost) AS cheapest, avg(p_retailprice) AS retail
FROM (SELECT p_partkey, p_retailprice, unnest(string_split(p_name, ' ')) AS colour FROM $part)
JOIN $partsupp ON ps_partkey = p_partkey WHERE ps_availqty > 5000 GROUP BY ALL;
