name: scored
version: "1"
store: on
