"""Score the predictions of systems that were not trained here."""
