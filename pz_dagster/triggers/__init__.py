"""The schedules and sensors of a project."""
