"""The Skill catalog, its revisions, the gates that they pass and the files that they become."""
