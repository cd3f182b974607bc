"""Built-in methods: trainers that also classify."""
