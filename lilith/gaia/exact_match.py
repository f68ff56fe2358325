from lilith.gaia import is_correct as is_correct
