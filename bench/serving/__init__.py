"""Apply a trained model: read texts, filter and format its entities, and serve it over HTTP."""
