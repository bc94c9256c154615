"""From records to samples: scaling, sensor faults and limits."""
