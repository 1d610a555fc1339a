select code, price from {{ ref('fares') }}
