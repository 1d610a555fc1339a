name: mirrored
version: "1"
store: on
