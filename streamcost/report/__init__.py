"""The results of a replay: the summary for the terminal and as JSON, and the HTML report."""
