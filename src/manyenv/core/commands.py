"""What a row is told to do. Autoreset modes and masks are only choices among these."""

# STEP and RESET are 0 and 1 so that "has this row's episode ended?" is NextStep's command as it is.
STEP = 0
RESET = 1
STEP_THEN_RESET = 2  # Step; if the episode ends, keep its last observation aside and reset.
SEEDED_RESET = 3  # Reset with the row's entry in the seed buffer.
REST = 4  # Keep the observation; reward 0, flags false.
