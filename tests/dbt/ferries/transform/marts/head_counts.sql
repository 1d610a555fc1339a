{{ config(materialized='incremental', incremental_strategy='append') }}

select count(*) as passengers from {{ ref('stg_passengers') }}
