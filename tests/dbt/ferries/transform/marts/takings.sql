{{
    config(
        schema='finance',
        tags=['daily'],
        contract={'enforced': true},
    )
}}
select
    {%- for fare_class in var('fare_classes') %}
    sum(case when fare_class = '{{ fare_class }}' then amount / 3 end)::decimal(12, 4) as {{ fare_class }}_third,
    {%- endfor %}
    booked_on
from {{ ref('stg_bookings') }}
group by booked_on
