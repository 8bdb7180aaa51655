"""What the tests are built from: a real daemon to drive, and stand-ins for what this machine lacks."""
