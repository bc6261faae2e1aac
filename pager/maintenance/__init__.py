"""Work on whole stores: checking, copying and expiring."""
