"""Reading whole Arrow columns as text, numbers, times, segments and features."""
