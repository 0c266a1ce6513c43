"""What is known of a program: its values, their types, and the types of its heap objects."""
