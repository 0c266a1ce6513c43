"""Tests of the manual and of the public interface, and what generates parts of the manual."""
