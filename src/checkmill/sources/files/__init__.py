"""Files as a job file describes them, and finding them."""
