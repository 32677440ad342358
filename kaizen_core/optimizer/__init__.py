"""The search for a better prompt, and its proof. Pure: it is given functions that run trials and propose edits."""
