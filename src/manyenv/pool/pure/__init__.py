"""Resets and steps of a state that lies in one array, as pure sims have it."""
