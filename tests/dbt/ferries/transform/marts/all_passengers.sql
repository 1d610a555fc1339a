{{ config(materialized='incremental', unique_key=['id', 'is_crew']) }}

select id, is_crew, name from {{ source('till', 'passengers') }}
