"""What pz leaves in the work folder, apart from the state."""
