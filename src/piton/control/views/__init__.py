"""Reading runs. Nothing in this package changes one."""
