"""What all learners share: settling what is to be learned, going on, and rolling back."""
