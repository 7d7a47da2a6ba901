"""Result tables as terminal tables and plots."""
