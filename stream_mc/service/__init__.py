"""`stream-mc serve`: HTTP and MQTT in, SQLite for the state, and a webhook out."""
