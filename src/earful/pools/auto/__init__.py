"""`--model auto`: a pool that gives each window to the model that suits it."""
