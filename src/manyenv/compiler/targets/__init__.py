"""The machines that IR is compiled for."""
