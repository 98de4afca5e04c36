"""What people do to what was learned: review, roll back, forget and expire."""
