"""Makes every check that can be made, and lets no failure hide another."""
