"""What runs beside each PettingZoo env, and writes its results into one record."""
