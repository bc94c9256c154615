"""From records to a model: candidates, their race, and the choice."""
