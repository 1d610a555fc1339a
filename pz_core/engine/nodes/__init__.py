"""What each action does. Each is a function `(task, inputs, context) -> TaskOutput`."""
