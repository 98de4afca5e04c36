"""From outcomes to votes, and the states of the clusters, Lessons and candidates they move."""
