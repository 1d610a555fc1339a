name: "__name__"
version: "1"

vars:
  min_amount: 10
