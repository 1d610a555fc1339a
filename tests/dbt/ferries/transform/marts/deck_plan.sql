{% set lanes = [1, 2] %}
select
    {% for lane in doubled(lanes) %}{{ lane }} as lane_{{ lane }}, {% endfor %}
    '{{ this.name }}' as made_by,
    '{{ ref("fares") }}' as made_of,
    count(*) as fares
from {{ ref('fares') }}
