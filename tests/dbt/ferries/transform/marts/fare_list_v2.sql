select code, price, is_peak from {{ ref('fares') }}
