"""The only layer that calls the driver: arguments, launch specs and executors."""
