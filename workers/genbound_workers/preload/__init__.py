"""Modules that the template process imports for their effects. Nothing else imports them."""
