select
    ports.port,
    "Full Name" as port_name,
    {% for state in sailing_states() -%}
    count(*) filter (state = '{{ state }}') as {{ state }}_sailings,
    {% endfor -%}
    any_value(weather.wind) as wind,
    any_value(tides.metres) as tide
from {{ source('lookups', 'ports') }}
left join {{ ref('sailing_log') }} as log using (port)
left join {{ source('till', 'weather') }} as weather using (port)
left join {{ source('till', 'tides') }} as tides using (port)
group by all
