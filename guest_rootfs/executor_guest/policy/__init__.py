"""What code may do. The controller imports `rules` and `validator`, so each rule exists once."""
