with people as (select * from {{ ref('stg_passengers') }}),

final as (
    select
        people.id as passenger_id,
        people.name,
        people.email,
        coalesce(spending.trips, 0) as trips,
        {{ with_vat('spending.spent') }} as spent_with_vat,
        '{{ var("operator") }}' as operator,
        '{{ target.name }} {{ var("show_crew") }}' as built_for,
        '{{ env_var("FERRIES_REGION", "west") }}' as region,
        {{ env_var('FERRIES_FLEET_SIZE') }} as fleet_size
    from people
    left join {{ ref('spending') }} as spending on spending.passenger_id = people.id
)

select * from final
