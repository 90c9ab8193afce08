"""What a service or a worker shows of itself: its log, its metrics and its page."""
