{{ config(alias='passengers') }}

select * from {{ source('till', 'passengers') }}
{% if not var('show_crew') %}
where not is_crew
{% endif %}
