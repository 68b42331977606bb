"""A model outside its run: exporting it, then predicting, evaluating and explaining with it."""
