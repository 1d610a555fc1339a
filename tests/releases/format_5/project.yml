name: kept
version: "1"
store: on
