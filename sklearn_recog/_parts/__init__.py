"""What detectors share: the category base, template scoring, suppression."""
