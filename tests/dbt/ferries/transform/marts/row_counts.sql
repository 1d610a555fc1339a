{% for table in ['bookings', 'sailings'] %}
select '{{ table }}' as name, count(*) as n, '{{ run_started_at.strftime("%Y") }}' > '2000' as is_recent
from {{ source('till', table) }}
{{ 'union all' if not loop.last }}
{% endfor %}
