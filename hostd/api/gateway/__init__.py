"""The ports that pass requests on to services, and hold them while a service starts or wakes."""
