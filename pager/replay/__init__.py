"""Replaying a recorded conversation turn by turn, and pricing the prompts that result."""
