"""What a trainer needs, what a machine can spare, and the estimate that the tuner and the doctor share."""
