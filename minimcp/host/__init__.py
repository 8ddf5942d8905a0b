"""Many servers behind one list of tools, and that list in the forms that models take."""
