from lilith.gaia import write_submission as write_submission
