"""The kinds of job. Each is one module that says what it claims and how it runs, and one line in `kinds`."""
