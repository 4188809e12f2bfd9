"""Does it memorize its data? Membership attacks, audits of training, and compressed releases."""
