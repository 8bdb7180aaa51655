"""Reading the box, and making a ledger of each reading."""
